import base64
import gzip
import lzma
import os
import random
import shutil
import signal
import subprocess

import lz4.frame
import pytest
import zstandard

from crashtriage.process.cores.pattern import core_pattern, where_cores_go
from tests.support import (
    CRASHTRIAGE,
    FIXTURES,
    PYTHON,
    SEGFAULT,
    analysed,
    caught,
    compile_native,
    crashtriage,
    functions,
    gdb_core,
    json_lines,
    own_core,
    wait_for,
)


def system_core(command, folder):
    """The kernel's where core_pattern is a plain name, and gdb's elsewhere."""
    if core_pattern().startswith(("|", "/", "@")):
        return gdb_core(command, folder / "core")
    before = set(folder.iterdir())
    subprocess.run(["sh", "-c", 'ulimit -c unlimited; exec "$@"', "sh", *command], cwd=folder, capture_output=True)
    (core,) = set(folder.iterdir()) - before
    return core


def apport(core):
    packed = gzip.compress(core)
    lines = b"".join(
        b" " + base64.b64encode(packed[start : start + 1000]) + b"\n" for start in range(0, len(packed), 1000)
    )
    return b"ProblemType: Crash\nArchitecture: amd64\nCoreDump: base64\n" + lines + b"Signal: 11\n"


@pytest.mark.parametrize("maker", ["system", "gdb"])
def test_same_report_as_run(maker, tmp_path):
    script = tmp_path / "shebang"
    script.write_text(f"#!{PYTHON}\nprint('unflushed')\n{SEGFAULT}\n")
    script.chmod(0o755)
    command = [PYTHON, str(script), "x" * 200, "two words"]
    core = system_core(command[1:], tmp_path) if maker == "system" else gdb_core(command, tmp_path / "core")
    from_core, from_run = analysed(core), caught(*command)
    for field in ("signature", "blame", "python_frames", "log_tail", "fault", "command"):
        assert from_core[field] == from_run[field]
    assert functions(from_core) == functions(from_run)


def test_a_handler_that_raises_again(faults, tmp_path):
    crash = analysed(system_core([faults, "alternate_stack"], tmp_path))
    assert (functions(crash)[0], crash["fault"]["address"]) == ("read_unmapped", 0x123456789000)


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress, zstandard.compress, lz4.frame.compress, apport])
def test_packed_cores_are_the_same_crash(pack, null_core, tmp_path):
    (tmp_path / "packed").write_bytes(pack(null_core.read_bytes()))
    (tmp_path / "tmp").mkdir()
    packed = analysed(tmp_path / "packed", env={"TMPDIR": str(tmp_path / "tmp")})
    assert (functions(packed)[0], packed["log_tail"]) == ("write_null", ["still in the buffer"])
    assert (analysed(null_core)["id"], analysed(null_core)["count"]) == (packed["id"], 1)
    assert not os.listdir(tmp_path / "tmp")


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstandard.compress])
def test_truncated_core(pack, tmp_path):
    data = pack(
        system_core([PYTHON, "-c", SEGFAULT], tmp_path).read_bytes()
        if core_pattern() == "core"
        else own_core([PYTHON, "-c", SEGFAULT], tmp_path / "core").read_bytes()
    )
    (tmp_path / "cut").write_bytes(data[: len(data) // 2])
    crash = analysed(tmp_path / "cut")
    assert (crash["signal"], len(crash["frames"])) == ("SIGSEGV", 1)
    assert crash["modules"] and crash["command"]
    assert "truncated" in crash["notes"][0]


def test_bad_inputs_cost_one_line_each(null_core, faults, tmp_path):
    core = null_core.read_bytes()
    bad = {
        "noise": random.Random(0).randbytes(5000),
        "empty": b"",
        "stub": core[:40],
        "header": core[:300],
        "gzip": b"\x1f\x8b\x08 junk junk junk",
    }
    bad |= {
        "riscv": core[:18] + bytes([243, 0]) + core[20:],
        "program": faults.read_bytes(),
    }
    for name, content in bad.items():
        (tmp_path / name).write_bytes(content)
    result = crashtriage("analyze", "--json", *bad, "absent", null_core, cwd=tmp_path)
    assert (result.returncode, len(result.stdout.splitlines())) == (1, 1)
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == [*bad, "absent"]
    assert "RISC-V" in result.stderr and "bug in" not in result.stderr


def test_damaged_cores_never_give_a_traceback(null_core, tmp_path):
    chooser = random.Random(1)
    for number in range(40):
        data = bytearray(null_core.read_bytes())
        for _ in range(30):
            data[chooser.randrange(20, chooser.choice([2000, 6000, len(data)]))] = chooser.randrange(256)
        (tmp_path / str(number)).write_bytes(data)
    result = crashtriage("analyze", tmp_path)
    assert "Traceback" not in result.stderr and "bug in" not in result.stderr
    assert "40 read" in result.stdout


@pytest.fixture
def plugin_crash(tmp_path):
    def build(name):
        (tmp_path / "plugin.c").write_text(f"void {name}(int *p) {{ *p = 1; }}\nvoid entry(void) {{ {name}(0); }}\n")
        (tmp_path / "libplugin.so").unlink(missing_ok=True)
        return compile_native(tmp_path / "plugin.c", tmp_path / "libplugin.so", "-shared", "-fPIC")

    (tmp_path / "host.c").write_text("void entry(void);\nint main() { entry(); return 0; }\n")
    host = compile_native(tmp_path / "host.c", tmp_path / "host", build("original"))
    return own_core([host], tmp_path / "core"), build


def test_a_changed_library_lends_no_symbols(plugin_crash, tmp_path):
    core, build = plugin_crash
    root = tmp_path / "root"
    shutil.copytree(tmp_path, root / tmp_path.relative_to("/"), ignore=shutil.ignore_patterns("root", "core*"))
    build("impostor")
    replaced = analysed(core)
    (tmp_path / "libplugin.so").unlink()
    for crash in (replaced, analysed(core)):
        assert functions(crash) == [None, "main"]
        assert "libplugin.so" in crash["notes"][0]
    assert functions(analysed("--sysroot", root, core)) == ["original", "entry", "main"]
    (row,) = json_lines("list", "--json")
    assert (row["count"], row["signature"]["title"]) == (1, "SIGSEGV in original")


def test_a_moved_executable(plugin_crash, tmp_path):
    (tmp_path / "host").rename(tmp_path / "moved")
    assert "main" not in functions(analysed(plugin_crash[0]))
    assert "main" in functions(analysed("--exe", tmp_path / "moved", plugin_crash[0]))


def test_odd_paths(faults, tmp_path):
    folder = tmp_path / os.fsdecode(b'a "b"\n$(x) \xff')
    folder.mkdir()
    program = compile_native(FIXTURES / "faults.c", folder / "pro gram", "-g", "-w", "-pthread")
    crash = analysed(own_core([program, "write_null"], folder / "co re"))
    assert (functions(crash)[0], crash["frames"][0]["line"]) == ("write_null", 16)


def test_nothing_that_a_core_names_is_run(tmp_path):
    program = compile_native(FIXTURES / "faults.c", tmp_path / "program", "-g", "-w", "-pthread")
    (tmp_path / "program-gdb.gdb").write_text(f"shell touch {tmp_path}/ran\n")
    (tmp_path / ".gdbinit").write_text(f"set auto-load safe-path /\nshell touch {tmp_path}/ran\n")
    core = own_core([program, "write_null"], tmp_path / "core")
    assert functions(analysed(core, env={"HOME": str(tmp_path), "PYTHONHOME": ""}, cwd=tmp_path))[0] == "write_null"
    assert (
        "write_null"
        in crashtriage("debug", core, "--", "-batch", "-ex", "bt", env={"HOME": str(tmp_path)}, cwd=tmp_path).stdout
    )
    assert not (tmp_path / "ran").exists()


def test_log_option(null_core, tmp_path):
    (tmp_path / "log").write_text("[V] [TRT] PointWiseFusion: Fusing PWN(Add_1) with PWN(Mul_2)\n")
    assert analysed("--log", tmp_path / "log", null_core)["activity"]["step"] == "PointWiseFusion"


def test_folder_ends_in_a_table(faults, tmp_path):
    (tmp_path / "cores").mkdir()
    for number, mode in enumerate(["write_null", "write_null", "divide"]):
        own_core([faults, mode], tmp_path / "core").rename(tmp_path / "cores" / str(number))
    for _ in range(2):
        assert "3 read, 3 crashes, 2 distinct" in crashtriage("analyze", "--jobs", "2", tmp_path / "cores").stdout
    assert sorted(row["count"] for row in json_lines("list", "--json")) == [1, 2]


@pytest.fixture
def stuck_gdb(tmp_path):
    """Hangs the first time that it is started."""
    script = tmp_path / "stuck-gdb"
    script.write_text(f'#!/bin/sh\nmkdir {tmp_path}/once 2>/dev/null && exec sleep 600\nexec gdb "$@"\n')
    script.chmod(0o755)
    return str(script)


def test_a_hung_gdb_costs_one_core(null_core, stuck_gdb):
    result = crashtriage(
        "analyze",
        "--json",
        "--jobs",
        "1",
        null_core,
        null_core,
        env={"CRASHTRIAGE_GDB": stuck_gdb, "CRASHTRIAGE_GDB_TIMEOUT": "3"},
    )
    assert (result.returncode, len(result.stdout.splitlines())) == (1, 1)
    assert "gdb gave no answer" in result.stderr


def test_ctrl_c_leaves_nothing_behind(null_core, stuck_gdb, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(null_core.read_bytes()))
    (scratch := tmp_path / "tmp").mkdir()
    environment = {**os.environ, "CRASHTRIAGE_GDB": stuck_gdb, "TMPDIR": str(scratch)}
    with subprocess.Popen(
        [*CRASHTRIAGE, "analyze", tmp_path / "packed"], env=environment, start_new_session=True, stderr=subprocess.PIPE
    ) as process:
        wait_for(lambda: (tmp_path / "once").exists())
        os.killpg(process.pid, signal.SIGINT)
        assert (process.communicate()[1].strip(), process.returncode) == (b"", 130)
    assert not os.listdir(scratch)


def test_memory_does_not_grow_with_the_core(faults, tmp_path):
    core = own_core([faults, "large"], tmp_path / "core")
    assert core.stat().st_size > 10 << 30 > 100 * core.stat().st_blocks * 512
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(-1).ru_maxrss)"
    )
    output = subprocess.check_output([PYTHON, "-c", measure, *CRASHTRIAGE, "analyze", core], text=True)
    assert "write_null" in output
    assert int(output.split()[-1]) < 400 << 10


def test_no_path_explains_where_cores_go():
    assert "core_pattern" in crashtriage("analyze").stderr
    assert "/var/lib/systemd/coredump" in where_cores_go("|/usr/lib/systemd/systemd-coredump %P")
    assert "/var/crash" in where_cores_go("|/usr/share/apport/apport -p%p")
