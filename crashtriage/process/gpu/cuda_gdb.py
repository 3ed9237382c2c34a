"""Ask cuda-gdb where the GPU stopped."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from crashtriage.model.crash import Crash, Frame
from crashtriage.process.debugger.mi import Gdb, GdbFailure, Record, console
from crashtriage.runtimes.cuda.errors import error_of, signal_of
from crashtriage.runtimes.cuda.faults import fault_in, point_at

_MOST_FRAMES = 100
_EXIT_PATIENCE = 2.0
_LINE_INFO = re.compile(r'Line (\d+) of "(.*?)"')


@contextmanager
def started_cuda_gdb(program: str) -> Iterator[Gdb]:
    gdb = Gdb(program)
    try:
        yield gdb
        # Only if it ends by itself does it remove its folder in /tmp.
        with suppress(GdbFailure):
            gdb.send(b"-gdb-exit\n")
            deadline = time.monotonic() + _EXIT_PATIENCE
            while gdb.next_record(deadline):
                pass
    finally:
        gdb.close()


def fault_at_stop(gdb: Gdb, stop: Record) -> Crash:
    """`stop` is cuda-gdb's record of opening a GPU core, or of a running program's stop on the GPU."""
    signal = stop.get("signal-name") or signal_of(stop.get("exception_name", "")) or _unnamed_signal(gdb)
    stack, *_ = gdb.ask_all([f"-stack-list-frames 0 {_MOST_FRAMES}"])
    frames = [_frame(row) for row in stack.get("stack", [])]
    if not any(frame.function for frame in frames):  # as after a jump to a wild address
        frames += _running_kernel(gdb)
    if frames and "filename" in stop:
        point_at(frames, stop["filename"], int(stop["line"]))
    elif frames and frames[0].file and "pc" not in stop:
        _point_at_the_call(gdb, frames)
    has_faulted = signal or "exception_name" in stop
    return fault_in(error_of(signal) if has_faulted else None, frames, signal)


def _frame(row: Record) -> Frame:
    function = None if row.get("func") == "??" else row.get("func")
    address = int(row["addr"], 16) if row.get("addr", "").startswith("0x") else None
    return Frame(function, address=address, file=row.get("file"), line=int(row.get("line", 0)) or None)


def _table(gdb: Gdb, name: str) -> list[Record]:
    answer = gdb.ask_all([f"-cuda-info-{name}"])[0]
    return list(answer.get(f"InfoCuda{name.title()}Table", {}).get("body", []))


def current_row(gdb: Gdb, table: str) -> Record:
    """Of the `devices` or the `kernels`."""
    return next((row for row in _table(gdb, table) if row.get("current") == "*"), {})


def _running_kernel(gdb: Gdb) -> list[Frame]:
    invocation = current_row(gdb, "kernels").get("invocation", "").partition("(,args=")[0]
    return [Frame(invocation)] if invocation.strip("?") else []


def _console_output(gdb: Gdb, command: str) -> str:
    gdb.events.clear()
    gdb.ask_all([console(command)])
    return "".join(event["payload"] for event in gdb.events if event["type"] == "console")


def _unnamed_signal(gdb: Gdb) -> str | None:
    """An assertion shows only in the table of lanes, and a trap only in what cuda-gdb said on opening the core."""
    if any("signal SIGTRAP" in event["payload"] for event in gdb.events if event["type"] == "console"):
        return "SIGTRAP"
    return next(filter(None, (signal_of(row.get("exception", "")) for row in _table(gdb, "lanes"))), None)


def _point_at_the_call(gdb: Gdb, frames: list[Frame]) -> None:
    """At an assertion the top frame has the return address, which may lie on the next line."""
    if line := _LINE_INFO.search(_console_output(gdb, "info line *($pc - 1)")):
        point_at(frames, line[2], int(line[1]))
