import pytest

from tests.support import case_of, read

ERROR = "2: [utils.cpp::checkMemLimit::380] Error Code 2: Internal Error (Assertion upperBound != 0 failed. )\n"


@pytest.mark.parametrize("prefix", ["[TRT] ", "[TRT]    ", ""])
def test_an_error_needs_no_severity_tag(prefix):
    (tagged,), (untagged,) = read(f"[E] [TRT] {ERROR}"), read(prefix + ERROR)
    assert untagged.assertion.expression == "upperBound != 0"
    assert case_of(untagged).verdict.signature == case_of(tagged).verdict.signature
