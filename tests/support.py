"""Helpers for tests that run real programs."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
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
    subprocess.run(
        ["gdb", "-nx", "-batch", *(f"-ex={line}" for line in script), "--args", *map(str, command)],
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert Path(core).exists()
    return Path(core)
