"""Helpers for tests that run real programs."""

import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from crashtriage.pipeline import Cases, sign
from crashtriage.store.store import Store
from crashtriage.text.reader import read_text

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
PYTHON = sys.executable
SEGFAULT = "import ctypes; ctypes.string_at(8)"
CRASHTRIAGE = [sys.executable, "-m", "crashtriage"]
STACKS = Path(os.environ.get("CRASHTRIAGE_TEST_STACKS", Path.home() / ".cache/crashtriage-test-stacks"))
# Makes a use-after-free crash every time.
POISONED_MALLOC = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0", "MALLOC_PERTURB_": "165"}


def crashtriage(*arguments, env=None, **options):
    """Run the command line as a user would."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run(
        [*CRASHTRIAGE, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        errors="replace",
        **options,
    )


def json_lines(*arguments, **options):
    result = crashtriage(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def latest_crash():
    return json_lines("show", "--json")[0]


def compile_native(source, output, *flags):
    compiler = os.environ.get("CC", "gcc") if Path(source).suffix == ".c" else os.environ.get("CXX", "g++")
    subprocess.run([compiler, source, "-o", output, *flags], check=True)
    return Path(output)


def gdb_core(command, core, env=None):
    """Crash `command` under gdb, which writes the core wherever `core_pattern` points."""
    script = ["set auto-solib-add off", "set disable-randomization off", "run", f"generate-core-file {core}"]
    gdb_output(*(f"-ex={line}" for line in script), "--args", *command, env=env)
    assert Path(core).exists()
    return Path(core)


def own_core(command, core, env=None):
    """A core from `run --core`, which leaves the test's own store empty."""
    crashtriage("run", "--core", core, "--", *command, env={"CRASHTRIAGE_HOME": f"{core}.store", **(env or {})})
    assert Path(core).exists()
    return Path(core)


def caught(*command, options=(), status=139, env=None):
    """Run a program that crashes, and give its record."""
    result = crashtriage("run", *options, "--", *command, env=env)
    assert result.returncode == status, result.stderr
    return latest_crash()


def analysed(*arguments, **options):
    (crash,) = json_lines("analyze", "--json", *arguments, **options)
    return crash


def functions(crash):
    return [frame["function"] for frame in crash["frames"]]


def gdb_output(*arguments, env=None):
    command = ["gdb", "-nx", "-batch", *map(str, arguments)]
    return subprocess.run(
        command, env={**os.environ, **(env or {})}, capture_output=True, text=True, stdin=subprocess.DEVNULL
    ).stdout


def read(text):
    return read_text(io.BytesIO(text if isinstance(text, bytes) else text.encode()))


def case_of(crash):
    """Signed and diagnosed, but not stored."""
    return Cases(Store()).of(sign(crash))


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def masked_error_core(python, core):
    """A use-after-free: in a few heap layouts it ends in bad_alloc, so the layout is varied until it crashes."""
    for attempt in range(8):
        environment = {
            **POISONED_MALLOC,
            "PYTHONWARNINGS": ("default", "", "once", "ignore")[attempt % 4] * bool(attempt),
        }
        command = [python, FIXTURES / "masked_error.py", *["padding" * attempt] * attempt]
        if crashtriage("run", "--core", core, "--", *command, env=environment).returncode == 139:
            return core
    raise AssertionError("masked_error.py never crashed")
