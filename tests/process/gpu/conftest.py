"""Stand-ins for what needs a GPU: a dump's outline, cuda-gdb's recorded answers, and the driver's abort."""

import struct

import pytest

from tests.support import FIXTURES, PYTHON, compile_native

GPU = FIXTURES / "gpu"
CONTEXT_AT = 64 + 88


def pytest_collection_modifyitems(config, items):
    if "gpu" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("gpu")])
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]


def outline_of_a_dump(kernels):
    """The tables that are read without cuda-gdb, laid out as driver 580 does."""
    tables = {
        ".cudbg.devtbl": bytes(88),
        ".cudbg.ctxtbl.dev0": struct.pack("<Q28xI", 0x55DC28B0B4C0, 966),
        ".cudbg.gridtbl.dev0": bytes(136 * kernels),
        ".cudbg.smtbl.dev0": struct.pack("<8xII32x", 14, 1),
        ".cudbg.meta": struct.pack("<Q6I", 39, 580, 178, 13, 0, 47, 1799065389),
    }
    names = "\0".join(["", *tables, ".shstrtab", ""]).encode()
    body, rows = b"", [bytes(64)]
    for name, content in {**tables, ".shstrtab": names}.items():
        kind = 3 if name == ".shstrtab" else 0x80000009
        rows.append(struct.pack("<II16xQQ24x", names.index(name.encode()), kind, 64 + len(body), len(content)))
        body += content
    header = struct.pack("<HHI16xQIHHHHHH", 4, 190, 1, 64 + len(body), 0, 64, 0, 0, 64, len(rows), len(rows) - 1)
    return b"\x7fELF\2\1\1\x33\7".ljust(16, b"\0") + header + body + b"".join(rows)


@pytest.fixture
def dump(tmp_path, request):
    path = tmp_path / "dump"
    path.write_bytes(outline_of_a_dump(kernels=getattr(request, "param", 1)))
    return path


@pytest.fixture
def replay(tmp_path, monkeypatch):
    def use(name):
        program = tmp_path / "cuda-gdb"
        program.write_text(f"#!/bin/sh\nexec {PYTHON} {GPU}/replay_cuda_gdb.py {GPU}/transcripts/{name}.mi\n")
        program.chmod(0o755)
        monkeypatch.setenv("CRASHTRIAGE_CUDA_GDB", str(program))

    return use


@pytest.fixture
def faulting_script(built, dump, replay, tmp_path, monkeypatch):
    """It launches its kernel at line 3."""
    flags = ("-shared", "-fPIC", "-pthread")
    driver = built("libcuda.so.1", lambda path: compile_native(GPU / "stand_in_driver.c", path, *flags))
    replay("kernel_fault")
    monkeypatch.setenv("STAND_IN_DUMP", str(dump))
    monkeypatch.setenv("STAND_IN_CONTEXT_AT", str(CONTEXT_AT))
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    script = tmp_path / "model.py"
    script.write_text(
        f"import ctypes\ndriver = ctypes.CDLL({str(driver)!r})\nif driver.cuLaunchKernel():\n"
        "    raise RuntimeError('CUDA error: an illegal memory access was encountered')\n"
    )
    return script
