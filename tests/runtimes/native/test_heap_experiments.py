"""The guard-page allocator finds the line that misuses the heap."""

import pytest

from tests.experiments.investigate.support import PROGRAMS, investigated, line_of
from tests.support import PYTHON, compile_native

SOURCE = PROGRAMS / "heap.c"


@pytest.fixture(scope="session")
def heap(built):
    return built("heap", lambda path: compile_native(SOURCE, path, "-g", "-O0", "-w"))


@pytest.mark.parametrize(
    ("mode", "misuse", "words"),
    [
        ("overrun", "overrun", "writes past the end of a heap block of 2,000 bytes"),
        ("one_byte", "overrun", "writes past the end of a heap block of 2,008 bytes"),
        ("forked", "overrun", "writes past the end"),
        ("underrun", "underrun", "writes before the start"),
        ("freed", "use after free", "already freed"),
        ("twice", "double free", "already freed"),
    ],
)
def test_the_guilty_line(heap, mode, misuse, words):
    cause = investigated(heap, mode).cause
    assert (cause["basis"], cause["owner"]) == ("experiment", "user")
    assert misuse in cause["summary"] and words in cause["summary"]
    assert line_of(SOURCE, f"/* the {misuse} */") in cause["summary"]


def test_a_sound_heap_with_more_blocks_than_mappings_is_not_blamed(heap):
    found = investigated(heap, "null")
    assert found.cause["basis"] != "experiment"
    assert found.row("guard page after")["outcome"] == "the same crash"


def test_a_librarys_harmless_read_is_not_blamed(tmp_path):
    script = tmp_path / "reads.py"
    script.write_text(
        "import ctypes, zlib\n"
        "malloc = ctypes.CDLL(None).malloc\n"
        "malloc.restype = ctypes.c_void_p\n"
        "zlib.crc32((ctypes.c_char * 4100).from_address(malloc(4096)))\n"
        "ctypes.string_at(8)\n"
    )
    found = investigated(PYTHON, script)
    assert "may be harmless" in found.row("guard page after")["shows"]
    assert found.cause["basis"] != "experiment"


def test_one_of_pythons_small_objects(tmp_path):
    script = tmp_path / "small.py"
    script.write_text(
        "import ctypes, gc\n"
        "names = [ctypes.create_string_buffer(144) for _ in range(2000)]\n"
        "ctypes.memset(names[1000], 0x41, 2000)\n"
        "del names\n"
        "gc.collect()\n"
    )
    summary = investigated(PYTHON, script).cause["summary"]
    assert "small.py:3" in summary and "144 bytes" in summary


def test_without_a_compiler_freed_memory_is_poisoned(heap):
    found = investigated(heap, "stale", env={"CC": "no-such-compiler"})
    assert "use after free" in found.cause["summary"] and found.row("glibc's heap checks")
    assert any("C compiler" in note for note in found.record["notes"])
    assert investigated(heap, "null", env={"CC": "false"}).cause["basis"] != "experiment"


@pytest.mark.wheels
def test_an_overrun_of_a_numpy_array_with_torch_loaded():
    found = investigated(PYTHON, PROGRAMS / "heap_corruption.py")
    assert found.cause["owner"] == "user" and "heap_corruption.py:15 writes past the end" in found.cause["summary"]
    assert found.runs <= 12
