"""lldb's stops and backtraces."""

import re

from crashtriage.model.crash import Crash, Frame
from crashtriage.model.enums import Kind
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import (
    FATAL_SIGNALS,
    MACH_EXCEPTIONS,
    Parser,
    Passage,
    Trust,
    fault_at,
    frame,
    located,
    numbered_run,
    run_of,
)

#   * frame #0: 0x00000001015e5828 libomp.dylib`__kmp_suspend(int) + 44
_FRAME = lazy(r"[\s*]{0,12}frame #(?P<number>\d{1,7}): (0x[0-9a-f]+)(?: ([^`\s]{1,200})(?:[` ](.*))?)?$")
_REASON = lazy(
    r"stop reason = (?:signal )?(hit program assert|Exception 0x\w+|\w+)(?:.{0,100}address[=:] ?(0x[0-9a-f]+))?"
)
_OTHER_REASONS = {"hit program assert": "SIGABRT", "Exception 0xc0000005": "SIGSEGV", "ESR_EC_DABORT_EL0": "SIGSEGV"}
_OTHER_THREAD = lazy(r"\s*thread #\d(?!.*stop reason = (?!signal (?:SIGSTOP|0)))")


def _frame(match: re.Match[str]) -> Frame:
    name, _, place = (match[4] or "").removesuffix(" [opt]").removesuffix(" [inlined]").partition(" at ")
    name = re.sub(r" \+ \d+$", "", name.partition(" [inlined] ")[2] or name)
    # With debug info, lldb prints the arguments' values.
    found = located(frame(re.split(r"\(\w+=", name, maxsplit=1)[0], match[3], match[2]), place)
    found.inlined = "[inlined]" in match[0]
    return found


def _parse(lines: list[str], start: int) -> Passage | None:
    reason = _REASON.search(lines[start])
    rows = numbered_run(lines, start + 1, _FRAME, patience=1) if reason else numbered_run(lines, start, _FRAME, 0)
    if not rows and not reason:
        return None
    crash = Crash(Kind.CRASH, frames=[_frame(match) for _, match in rows])
    end = rows[-1][0] + 1 if rows else start + 1
    crash.missing_frames = int(rows[0][1]["number"]) if rows else 0
    if reason:
        crash.signal = (MACH_EXCEPTIONS | _OTHER_REASONS).get(reason[1], reason[1])
        crash.fault = fault_at(reason[2])
    if reason and crash.signal not in FATAL_SIGNALS:
        return Passage(start, end, Crash(Kind.INCOMPLETE))
    # `bt all` goes on with the threads that did not stop.
    while (heading := next(run_of(lines, end, _OTHER_THREAD), None)) and (
        others := numbered_run(lines, heading[0] + 1, _FRAME, patience=0)
    ):
        end = others[-1][0] + 1
    return Passage(start, end, crash, Trust.DEBUGGER)


PARSER = Parser(("stop reason = ", "frame #"), _parse)
