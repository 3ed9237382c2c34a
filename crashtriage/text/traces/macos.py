"""macOS's crash reports, and the stacks that its backtrace_symbols() and an unsymbolised LLVM print alike."""

import re

from crashtriage.model.crash import Crash, Frame
from crashtriage.model.enums import Kind
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import (
    MACH_EXCEPTIONS,
    Parser,
    Passage,
    Trust,
    fault_at,
    frame,
    located,
    mark_handler,
    near,
    numbered_run,
    passage_of_rows,
    run_of,
)

# 1   libtorch_cpu.dylib      0x1558ed64e at::native::add(at::Tensor) + 990 (add.cpp:12)
_FRAME = lazy(
    r"(?:E )?\s*(?:\[bt\] \(\d+\) )?(?P<number>\d{1,4}) +([A-Za-z_?][^\s(]{1,200})\s+(0x[0-9a-f]{4,16}) ?(.*)"
)
_DISTANCE = lazy(r" \+ (\d{1,20})(?: \((\S+)\))?(?: \[inlined\])?$")
_THREAD = lazy(r"\s*Thread \d+( Crashed)?:")
_EXCEPTION = lazy(r"\s*Exception Type: +(EXC_\w+)(?: \((SIG[A-Z]+))?")
_ADDRESS = lazy(r"KERN_\w+ at (0x[0-9a-f]+)")


def _frame(match: re.Match[str]) -> Frame:
    module = None if match[2] == "???" else match[2]
    distance = _DISTANCE.search(match[4], max(match[4].rfind(" + "), 0))
    if distance is None:
        return frame(match[4], module, match[3])
    found = frame(match[4][: distance.start()], module, match[3])
    return near(located(found, distance[2] or ""), int(distance[1]))


def _parse_stack(lines: list[str], start: int) -> Passage | None:
    rows = numbered_run(lines, start, _FRAME, patience=1) if _FRAME.match(lines[start]) else []
    if "[bt] (" in lines[start]:  # dmlc's libraries print where they threw, in either order
        return _thrown(lines, start)
    heading = next(filter(None, map(_THREAD.match, reversed(lines[max(start - 2, 0) : start]))), None)
    if not rows or (len(rows) == 1 and not heading):
        return None
    frames = [_frame(match) for _, match in rows]
    if heading and not heading[1]:
        return Passage(start, rows[-1][0] + 1, Crash(Kind.INCOMPLETE), Trust.DEBUGGER)
    if heading:
        return Passage(start, rows[-1][0] + 1, Crash(Kind.CRASH, frames=frames), Trust.DEBUGGER)
    return passage_of_rows(start, rows, Crash(Kind.CRASH, frames=mark_handler(frames)), Trust.HANDLER)


def _thrown(lines: list[str], start: int) -> Passage | None:
    rows = list(run_of(lines, start, _FRAME, patience=0))
    frames = [_frame(match) for _, match in sorted(rows, key=lambda row: int(row[1]["number"]))]
    return passage_of_rows(start, rows, Crash(Kind.EXCEPTION, frames=frames), Trust.THROW_SITE)


def _parse_exception(lines: list[str], start: int) -> Passage | None:
    match = _EXCEPTION.match(lines[start])
    if match is None:
        return None
    address = _ADDRESS.search(" ".join(lines[start + 1 : start + 3]))
    name = match[2] or MACH_EXCEPTIONS.get(match[1])
    crash = Crash(Kind.KILLED if name == "SIGKILL" else Kind.CRASH, signal=name)
    crash.fault = fault_at(address[1] if address else None)
    return Passage(start, start + 1, crash)


PARSERS = (Parser((" 0x", "\t0x"), _parse_stack), Parser(("Exception Type:",), _parse_exception))
