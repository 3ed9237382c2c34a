"""What this machine has and lacks, found by trying."""

import os
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from crashtriage.process.cores.pattern import core_pattern, where_cores_go
from crashtriage.process.debugger.interactive import printers_script
from crashtriage.process.debugger.locate import INSTALL_GDB, SAFE_START, find_gdb, gdb_environment
from crashtriage.process.gpu.locate import INSTALL_CUDA_GDB, find_cuda_gdb
from crashtriage.process.launch.options import Launch
from crashtriage.process.launch.supervisor import run_program
from crashtriage.store.files import store_home


class Check(NamedTuple):
    name: str
    passed: bool
    detail: str
    needed: bool = True


def _ask_gdb(gdb: str, *arguments: str) -> str:
    try:
        command = [gdb, *SAFE_START, "-batch", *arguments]
        return subprocess.run(
            command, env=gdb_environment(), capture_output=True, text=True, errors="replace", timeout=20
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _cuda_gdb() -> Check:
    program = find_cuda_gdb()
    banner = _ask_gdb(program, "--version") if program else ""
    version = next((line for line in banner.splitlines() if line.startswith("NVIDIA")), None)
    if version:
        return Check("cuda-gdb", True, f"{program}: {version}", needed=False)
    problem = f"{program} does not run" if program else "not found"
    return Check("cuda-gdb", False, f"{problem}. Only GPU cores need it. {INSTALL_CUDA_GDB}", needed=False)


def checks() -> Iterator[Check]:
    gdb = find_gdb()
    version = next((line for line in _ask_gdb(gdb, "--version").splitlines() if "GNU gdb" in line), "") if gdb else ""
    problem = f"{gdb} does not run" if gdb else "not found"
    yield Check("gdb", bool(version), f"{gdb}: {version}" if version else f"{problem}. {INSTALL_GDB}")
    if gdb and version:
        loads = "ct-decode" in _ask_gdb(gdb, "-x", str(printers_script()), "-ex", "help ct-decode")
        without = "this gdb has no Python 3.8 or later, which the printers need. Reports do not."
        yield Check("printers", loads, f"in any gdb: source {printers_script()}" if loads else without, needed=False)
    launch = Launch(["/bin/sh", "-c", "ulimit -c 0; kill -SEGV $$"], timeout=30, trial=True)
    crashes = run_program(launch).crashes
    yield Check("ptrace", not launch.notes, " ".join(launch.notes) or "a test crash was caught")
    if version and not launch.notes:
        frames = crashes[0].frames if crashes else []
        notes = " ".join(note for crash in crashes for note in crash.notes)
        yield Check("stacks", len(frames) > 1, f"it unwound to {len(frames)} frames" if len(frames) > 1 else notes)
    yield _cuda_gdb()
    yield Check("cores", True, where_cores_go(core_pattern()))
    home = store_home()
    existing = next(folder for folder in (home, *home.parents) if folder.exists())
    writable = existing.is_dir() and os.access(existing, os.W_OK)
    yield Check(
        "store",
        writable,
        str(home) if writable else f"{home} cannot be written. Set CRASHTRIAGE_HOME to another folder.",
    )
