"""A test may provoke an error on purpose. Its runner's summary says whether anything failed."""

import pytest

from tests.support import read

GOOGLE_TEST = """[ RUN      ] Engine.RejectsBadShape
[TRT] [E] IExecutionContext::setInputShape: Error Code 3: API Usage Error (condition: satisfyProfile.)
[==========] 2 tests from 1 test suite ran. (5 ms total)
[  PASSED  ] 1 test.
"""
UNITTEST = """Traceback (most recent call last):
  File "model.py", line 3, in build
RuntimeError: no engine
----------------------------------------------------------------------
Ran 12 tests in 0.512s

"""


@pytest.mark.parametrize(
    ("passed", "failed"),
    [
        (GOOGLE_TEST, GOOGLE_TEST + "[  FAILED  ] 1 test, listed below:\n"),
        (UNITTEST + "OK (skipped=1)\n", UNITTEST + "FAILED (errors=1)\n"),
    ],
)
def test_an_error_counts_only_if_a_test_failed(passed, failed):
    assert (len(read(passed)), len(read(failed))) == (0, 1)
