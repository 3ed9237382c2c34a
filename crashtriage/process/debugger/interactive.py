"""gdb for a person: at a live crash, or on a core, with the printers loaded."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from crashtriage.process.debugger.mi import Gdb, GdbFailure, console

_LEAVING = {"q", "quit", "exit", "c", "cont", "continue"}


def printers_script() -> Path:
    """Inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[2]
    return next(path for root in (package, package.parent) if (path := root / "gdb_scripts/load.py").exists())


def prompt(gdb: Gdb) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401 - gives input() its editing keys
    print("The program is held at the crash. Try `bt` or `ct-explain`; `quit` lets it die.", file=sys.stderr)
    gdb.events.clear()
    blocked = signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    try:
        for command in ("sharedlibrary", f"source {printers_script()}", "frame"):
            _execute(gdb, command)
        while (command := _read_command()) not in _LEAVING:
            _execute(gdb, command)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _read_command() -> str:
    try:
        return input("(gdb) ").strip()
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return ""
    except EOFError:
        return "quit"


def _execute(gdb: Gdb, command: str) -> None:
    gdb.send(console(command).encode() + b"\n")
    while True:
        try:
            record = gdb.next_record(time.monotonic() + 1)
        except KeyboardInterrupt:
            if gdb.pid is None:
                raise GdbFailure("gdb died.") from None
            os.kill(gdb.pid, signal.SIGINT)
            continue
        if record and record["type"] in ("console", "log"):
            print(record["payload"], end="", file=sys.stderr)
        elif record and record["message"] == "stopped":
            gdb.events.append(record)
        elif record and record["type"] == "result":
            return
