"""Python's own view of a native crash: faulthandler, pystack and gdb's `py-bt`."""

import re

from crashtriage.model.crash import Crash, PythonFrame, Thread
from crashtriage.model.enums import Kind
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.endings import signal_of_status
from crashtriage.text.traces.passage import (
    SIGNAL_WORDS,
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

_FATAL = lazy(r"(?:(?:Fatal Python error|Windows fatal exception): )+(.*)")
_SIGNAL = lazy(rf"(?i){SIGNAL_WORDS}|access violation|stack overflow|code (0x[0-9a-f]{{8}})")
# Processes that crash together write each part of a line in turn, so any part may stand there several times.
_FAULTHANDLER = lazy(
    r"\s*(?:(Current thread|Thread|Stack)\b.{0,300}\(most recent call first\)"
    r'|(?:File +){1,16}"+([^"]*)"+(?:, line ){1,16}(\d{1,80}|\?+),?(?: in ){1,16}(.*))'
)
_NO_CURRENT_THREAD = (
    "No thread in this dump is the current one. Unless the paste was cut, the crash was on a native thread with no "
    "Python frames, and none of the threads shown is to blame."
)
_BINARY_FRAME = lazy(r'\s*Binary file "([^"]*)"(?:, at ([^+\s]*)\+0x[0-9a-f]+)? \[(0x[0-9a-f]+)\]')
_PY_BT_FRAME = lazy(r'\s*File "([^"]*)", line (\d{1,9}), in (.*)')
_DIED = lazy(r"The process died due (?:a segmentation fault accessing address: (0x[0-9a-f]+)|receiving signal (\w+))")
_PYSTACK = lazy(r'\s*(?:Traceback for thread (\d{1,10})(.*)|\((Python|C)\) File "([^"]*)", line (\d{1,9}), in (.*))')


def _once(text: str, times: int) -> str:
    part = text[: len(text) // times]
    return part if part * times == text else text


def _python_frame(match: re.Match[str]) -> PythonFrame:
    writers = match[0].partition('"')[0].count("File")
    file, line, function = (_once(match[group], writers) for group in (2, 3, 4))
    return PythonFrame(file, int(line) if line.isdecimal() and len(line) < 10 else None, function)


def _fatal_error(fatal: re.Match[str]) -> Crash:
    said = _SIGNAL.match(fatal[1])
    if said is None:
        return Crash(Kind.CRASH, abort_message=fatal[0][:500])
    if said[1]:
        return Crash(Kind.CRASH, signal=signal_of_status(int(said[1], 16)))
    return Crash(Kind.CRASH, signal=signal_named(said[0]) or "SIGSEGV")


def _parse_faulthandler(lines: list[str], start: int) -> Passage | None:
    fatal = _FATAL.search(lines[start])
    if not fatal and not _FAULTHANDLER.match(lines[start]):
        return None
    if not fatal and ", in " in lines[start]:
        return None  # a traceback's frame
    crash = _fatal_error(fatal) if fatal else Crash(Kind.CRASH)
    if not fatal and "Timeout (" in lines[max(start - 1, 0)]:
        crash.kind = Kind.HANG
    end = _read_threads(lines, start + 1 if fatal else start, crash)
    if crash.kind == Kind.CRASH and crash.other_threads and not crash.python_frames:
        crash.notes.append(_NO_CURRENT_THREAD)
    return Passage(start, end, crash)


def _read_threads(lines: list[str], start: int, crash: Crash) -> int:
    """Gives the index of the line after them."""
    unheaded: list[PythonFrame] = []
    frames, end = unheaded, start
    for index, match in run_of(lines, start, _FAULTHANDLER, patience=3):
        if match[1] == "Thread":
            frames = []
            crash.other_threads.append(Thread(python_frames=frames))
        elif match[1] and crash.python_frames:
            break
        elif match[1]:
            frames = crash.python_frames
        else:
            frames.append(_python_frame(match))
        end = index + 1
    if not crash.python_frames and not crash.other_threads:
        crash.python_frames = unheaded
    return end


def _parse_py_bt(lines: list[str], start: int) -> Passage | None:
    rows = list(run_of(lines, start + 1, _PY_BT_FRAME, patience=3))
    frames = [PythonFrame(match[1], int(match[2]), match[3]) for _, match in rows]
    return passage_of_rows(start, rows, Crash(Kind.CRASH, python_frames=frames), Trust.THROW_SITE)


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
    Parser(("Traceback (most recent call first)",), _parse_py_bt),
    Parser(("C stack trace (most",), _parse_c_stack),
    Parser(
        ("Fatal Python error: ", "Windows fatal exception: ", "(most recent call first)", 'File "'), _parse_faulthandler
    ),
    Parser(("The process died due", "Traceback for thread ", '(C) File "'), _parse_pystack),
)
