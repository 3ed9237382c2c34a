"""Python's own view of a native crash: faulthandler and pystack."""

import re

from crashtriage.model.crash import Crash, PythonFrame, Thread
from crashtriage.model.enums import Kind
from crashtriage.text.traces.passage import (
    Parser,
    Passage,
    Trust,
    crash_on_threads,
    fault_at,
    frame,
    mark_handler,
    passage_of_rows,
    run_of,
    signal_named,
)

_FATAL = re.compile(r"(?:Fatal Python error|Windows fatal exception): (.*)")
_FAULTHANDLER = re.compile(
    r'\s*(?:(Current thread|Thread|Stack)\b.{0,80}\(most recent call first\)|File "(.*)", line (\d{1,9}|\?+),? in (.*))'
)
_BINARY_FRAME = re.compile(r'\s*Binary file "([^"]*)"(?:, at ([^+\s]*)\+0x[0-9a-f]+)? \[(0x[0-9a-f]+)\]')
_DIED = re.compile(
    r"The process died due (?:a segmentation fault accessing address: (0x[0-9a-f]+)|receiving signal (\w+))"
)
_PYSTACK = re.compile(
    r'\s*(?:Traceback for thread (\d{1,10})(.*)|\((Python|C)\) File "([^"]*)", line (\d{1,9}), in (.*))'
)


def _parse_faulthandler(lines: list[str], start: int) -> Passage | None:
    fatal = _FATAL.search(lines[start])
    if not fatal and not _FAULTHANDLER.match(lines[start]):
        return None
    crash, end = Crash(Kind.CRASH), start + 1
    if fatal:
        crash.signal = "SIGSEGV" if "access violation" in fatal[1] else signal_named(fatal[1])
        crash.abort_message = None if crash.signal else fatal[0][:500]
    elif "Timeout (" in lines[max(start - 1, 0)]:
        crash.kind = Kind.HANG
    frames: list[PythonFrame] = []
    for index, match in run_of(lines, start + bool(fatal), _FAULTHANDLER, patience=3):
        if match[1] == "Thread":
            crash.other_threads.append(Thread(python_frames=(frames := [])))
        elif match[1] and crash.python_frames:
            break
        elif match[1]:
            frames = crash.python_frames
        else:
            frames.append(PythonFrame(match[2], int(match[3]) if match[3].isdecimal() else None, match[4]))
        end = index + 1
    return Passage(start, end, crash)


def _parse_c_stack(lines: list[str], start: int) -> Passage | None:
    """From Python 3.14 on, faulthandler prints native frames too."""
    rows = list(run_of(lines, start + 1, _BINARY_FRAME, patience=0))
    frames = mark_handler([frame(match[2], match[1], match[3]) for _, match in rows])
    return passage_of_rows(start, rows, Crash(Kind.CRASH, frames=frames), Trust.HANDLER)


def _parse_pystack(lines: list[str], start: int) -> Passage | None:
    if died := _DIED.search(lines[start]):
        return Passage(start, start + 1, Crash(Kind.CRASH, signal=died[2] or "SIGSEGV", fault=fault_at(died[1])))
    threads: list[Thread] = []
    end = start
    for index, match in run_of(lines, start, _PYSTACK, patience=4) if _PYSTACK.match(lines[start]) else ():
        if match[1] or not threads:
            threads.append(Thread(int(match[1]) if match[1] else None))
        if match[3] == "Python":
            threads[-1].python_frames.append(PythonFrame(match[4], int(match[5]), match[6]))
        elif match[3]:
            name, _, module = match[6].removesuffix(")").rpartition(" (")
            found = frame(name.removesuffix(" (inlined)"), module)
            found.inlined = name.endswith(" (inlined)")
            found.file, found.line = (match[4], int(match[5])) if int(match[5]) else (None, None)
            threads[-1].frames.append(found)
        end = index + 1
    for thread in threads:
        thread.frames.reverse()
        thread.python_frames.reverse()
    return Passage(start, end, crash_on_threads(threads), Trust.DEBUGGER) if threads else None


PARSERS = (
    Parser(("C stack trace (most",), _parse_c_stack),
    Parser(("Fatal Python error: ", "Windows fatal exception: ", "(most recent call first)"), _parse_faulthandler),
    Parser(("The process died due", "Traceback for thread ", '(C) File "'), _parse_pystack),
)
