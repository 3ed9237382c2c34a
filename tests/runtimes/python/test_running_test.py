from crashtriage.runtimes.python.running_test import running_test
from tests.support import PYTHON, analysed, caught, crashtriage

TESTS = """
import ctypes, pytest

@pytest.mark.parametrize("address", [id(None), 8], ids=["sound", "null (almost)"])
def test_read(address):
    ctypes.string_at(address, 1)
"""


def test_the_test_and_its_parameters_are_in_every_output(tmp_path):
    (tmp_path / "test_reads.py").write_text(TESTS)
    command = [PYTHON, "-m", "pytest", "-p", "no:cacheprovider", "--rootdir", tmp_path, tmp_path / "test_reads.py"]
    crash = caught(*command, options=["--core", tmp_path / "core"], env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    expected = "test_reads.py::test_read[null (almost)]"
    assert crash["test"] == analysed(tmp_path / "core")["test"] == expected
    assert expected in crashtriage("show").stdout
    assert expected in crashtriage("report").stdout


def test_other_text_is_no_test():
    assert running_test({"PYTEST_CURRENT_TEST": "a.py::test_b (teardown)"}) == "a.py::test_b"
    assert running_test({"PYTEST_CURRENT_TEST": "1"}) is None
