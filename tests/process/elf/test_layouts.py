"""Programs and cores that are laid out unusually."""

import struct
import subprocess

import pytest

from crashtriage.process.elf import format as elf
from tests.support import FIXTURES, PYTHON, analysed, caught, compile_native, functions, own_core


@pytest.mark.parametrize("link", ["-static", "-static-pie"])
def test_a_static_program(link, faults, tmp_path):
    program = compile_native(FIXTURES / "faults.c", tmp_path / "faults", "-O1", "-w", "-pthread", link)
    static, dynamic = caught(program, "fail_assertion", status=134), caught(faults, "fail_assertion", status=134)
    assert functions(static)[-2:] == functions(dynamic)[-2:] and "abort" in functions(static)
    assert static["abort_message"] == dynamic["abort_message"]
    assert static["signature"]["id"] == dynamic["signature"]["id"]


def without_file_table(core, copy):
    """As the kernel writes a core whose table would be too large."""
    data = core.read_bytes()
    copy.write_bytes(data.replace(struct.pack("<I", elf.NT_FILE) + b"CORE", b"\xff\xff\0\0CORE", 1))
    return copy


def test_a_core_with_no_table_of_files(faults, tmp_path):
    core = own_core([faults, "free_twice"], tmp_path / "core")
    whole = analysed(core, env={"CRASHTRIAGE_HOME": str(tmp_path / "other")})
    crash = analysed(without_file_table(core, tmp_path / "cut"))
    for field in ("frames", "modules", "signature", "notes", "abort_message"):
        assert crash[field] == whole[field]


def test_a_core_that_names_no_file_at_all_says_so(null_core, tmp_path):
    core = without_file_table(null_core, tmp_path / "cut")
    core.write_bytes(core.read_bytes().replace(struct.pack("<I", elf.NT_AUXV) + b"CORE", b"\xff\xff\0\0CORE", 1))
    assert "does not say which files were mapped" in analysed(core)["notes"][0]


def test_text_is_analysed_without_pyelftools(tmp_path):
    (tmp_path / "log").write_text("Segmentation fault (core dumped)\n" * 3)
    command = [PYTHON, "-X", "importtime", "-m", "crashtriage", "analyze", tmp_path]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "crashtriage.text" in imports and "elftools" not in imports
