"""lldb's stops and backtraces."""

import re

from crashtriage.model.crash import Crash, Frame
from crashtriage.model.enums import Kind
from crashtriage.text.traces.passage import (
    FATAL_SIGNALS,
    Parser,
    Passage,
    Trust,
    fault_at,
    frame,
    located,
    numbered_run,
)

_FRAME = re.compile(r"[\s*]{0,12}frame #(?P<number>\d{1,7}): (0x[0-9a-f]+)(?: ([^`]{1,200})`(.*))?$")
_REASON = re.compile(r"stop reason = (?:signal )?(\w+)(?:.{0,100}address[=:] ?(0x[0-9a-f]+))?")
_MACH_EXCEPTIONS = {"EXC_BAD_ACCESS": "SIGSEGV", "EXC_BAD_INSTRUCTION": "SIGILL", "EXC_ARITHMETIC": "SIGFPE"}


def _frame(match: re.Match[str]) -> Frame:
    name, _, place = (match[4] or "").removesuffix(" [opt]").removesuffix(" [inlined]").partition(" at ")
    name = re.sub(r" \+ \d+$", "", name.partition(" [inlined] ")[2] or name)
    # With debug info, lldb prints the arguments' values.
    found = located(frame(re.split(r"\(\w+=", name, maxsplit=1)[0], match[3], match[2]), place)
    found.inlined = "[inlined]" in match[0]
    return found


def _parse(lines: list[str], start: int) -> Passage | None:
    reason = _REASON.search(lines[start])
    name = _MACH_EXCEPTIONS.get(reason[1], reason[1]) if reason else None
    rows = numbered_run(lines, start + bool(reason), _FRAME, patience=1 if reason else 0)
    end = rows[-1][0] + 1 if rows else start + 1
    if reason and name not in FATAL_SIGNALS:
        return Passage(start, end, Crash(Kind.INCOMPLETE))
    if not rows and not reason:
        return None
    crash = Crash(Kind.CRASH, signal=name, frames=[_frame(match) for _, match in rows])
    crash.fault = fault_at(reason[2] if reason else None)
    # `bt all` goes on with the threads that did not stop.
    while (
        heading := next((i for i in range(end, min(end + 3, len(lines))) if re.match(r"\s*thread #\d", lines[i])), 0)
    ) and (others := numbered_run(lines, heading + 1, _FRAME, 0)):
        end = others[-1][0] + 1
    return Passage(start, end, crash, Trust.DEBUGGER)


PARSER = Parser(("stop reason = ", "frame #"), _parse)
