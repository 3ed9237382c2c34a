from tests.support import FIXTURES, PYTHON, analysed, caught, compile_native

TRUNCATES = """
import mmap, sys
file = open(sys.argv[1], "w+b")
file.truncate(1 << 16)
pages = mmap.mmap(file.fileno(), 1 << 15, offset=1 << 14)
file.truncate(100)
pages[5000]
"""
OVERWRITES = "import ctypes, sys; main = ctypes.CDLL(sys.argv[1]).main; open(sys.argv[1], 'w'); main(0, None)"


def test_a_truncated_file_is_named_by_run_and_by_its_core(tmp_path):
    weights, core = tmp_path / "weights.bin", tmp_path / "core"
    from_run = caught(PYTHON, "-c", TRUNCATES, weights, options=["--core", core], status=135)
    for crash in (from_run, analysed(core)):
        fault = crash["fault"]
        assert (fault["file"], fault["file_size"], fault["file_offset"]) == (str(weights), 100, (1 << 14) + 5000)
        assert "weights.bin" in crash["cause"]["summary"]
        assert crash["cause"]["owner"] == "user"


def test_a_library_that_is_overwritten_while_loaded(tmp_path):
    library = compile_native(FIXTURES / "faults.c", tmp_path / "libops.so", "-shared", "-fPIC", "-w")
    crash = caught(PYTHON, "-c", OVERWRITES, library, status=135)
    assert crash["fault"]["file"] == str(library)
    assert crash["cause"]["owner"] == "environment"
