"""What a parser yields, and the helpers that parsers share."""

import os
import re
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from crashtriage.common.demangle import demangle
from crashtriage.model.crash import SIGNAL_FRAME, Crash, Fault, Frame, Thread
from crashtriage.model.cycles import fold_cycles
from crashtriage.model.enums import FaultCategory, Kind
from crashtriage.text.patterns import lazy

_DESCRIPTIONS = {
    "segmentation fault": "SIGSEGV",
    "segfault": "SIGSEGV",
    "segmentation violation": "SIGSEGV",
    "bus error": "SIGBUS",
    "aborted": "SIGABRT",
    "abort": "SIGABRT",
    "abort trap": "SIGABRT",
    "iot instruction": "SIGABRT",
    "killed": "SIGKILL",
    "illegal instruction": "SIGILL",
    "illegal hardware instruction": "SIGILL",
    "trace/breakpoint trap": "SIGTRAP",
    "trace/bpt trap": "SIGTRAP",
    "trace trap": "SIGTRAP",
    "floating point exception": "SIGFPE",
    "floating-point exception": "SIGFPE",
    "bad system call": "SIGSYS",
    "段错误": "SIGSEGV",
    "speicherzugriffsfehler": "SIGSEGV",
    "erreur de segmentation": "SIGSEGV",
    "已放弃": "SIGABRT",
}
SIGNAL_WORDS = "|".join(sorted(_DESCRIPTIONS, key=len, reverse=True))
FATAL_SIGNALS = frozenset(_DESCRIPTIONS.values())
MACH_EXCEPTIONS = {
    "EXC_BAD_ACCESS": "SIGSEGV",
    "EXC_BAD_INSTRUCTION": "SIGILL",
    "EXC_ARITHMETIC": "SIGFPE",
    "EXC_BREAKPOINT": "SIGTRAP",
    "EXC_CRASH": "SIGABRT",
}
_LONGEST_FUNCTION = 1 << 17  # bytes of code
LONGEST_MESSAGE = 4000
_NO_NAME = lazy(r"\?+|n/a|\(unknown\)|<unknown( function)?>|0x[0-9a-fA-F]+|___lldb_unnamed_symbol.*|\[Unknown.*|")
_WAITS = lazy(
    r"futex|cond_(timed|clock)?wait|sem_\w*wait|poll|select|sleep|epoll|accept|wait(pid|4)|syscall|gomp_\w*barrier"
)
_DIES = lazy(r"(_*GI)?_*(raise|abort|pthread_kill\w*|gsignal|restore_rt|sigaction)|" + SIGNAL_FRAME)


class Trust(IntEnum):
    """When one crash is printed in several ways, the most trusted stack is kept."""

    NONE = 0
    THROW_SITE = 1
    HANDLER = 2
    DEBUGGER = 3


@dataclass
class Passage:
    """Part of what a text says about a crash, from `start` up to the line `end`."""

    start: int
    end: int
    crash: Crash
    trust: Trust = Trust.NONE
    epilogue: bool = False  # a shell's or launcher's word that the process is gone
    is_logged: bool = False  # an error that a runtime logged, which the program may outlive
    is_final: bool = False  # whatever fails after it only follows from it
    is_aside: bool = False  # it shows no failure, and makes a record only if nothing else in the text does

    def __post_init__(self) -> None:
        self.crash.frames = fold_cycles(self.crash.frames)


class Parser(NamedTuple):
    hints: tuple[str, ...]  # it is tried on each line that has one of these
    parse: Callable[[list[str], int], Passage | None]


def signal_named(text: str) -> str | None:
    """From a name, a number or a description."""
    text = text.strip()
    if text.isdecimal():
        return signal.Signals(int(text)).name if len(text) < 3 and int(text) in range(1, 32) else None
    name = text.upper() if text.upper().startswith("SIG") else f"SIG{text.upper()}"
    return name if name in signal.Signals.__members__ else _DESCRIPTIONS.get(text.lower())


def hexadecimal(text: str | None) -> int | None:
    return int(text, 16) & (1 << 64) - 1 if text else None


def frame(
    function: str | None, path: str | None = None, address: str | None = None, offset: int | None = None
) -> Frame:
    name = (function or "").strip()
    module = os.path.basename((path or "").strip().replace("\\", "/")) or None
    return Frame(None if _NO_NAME.fullmatch(name) else demangle(name), module, hexadecimal(address), offset)


def near(found: Frame, distance: int) -> Frame:
    """Far from its symbol, a frame is in stripped code, and the name is only the last export before that."""
    if distance >= _LONGEST_FUNCTION and found.module:
        found.function = None
    return found


def located(found: Frame, place: str) -> Frame:
    """Add a `file:line`, or `file:line:column`."""
    match = re.fullmatch(r"([^:?]+):(\d{1,9})(?::\d+)?", place.strip())
    if match:
        found.file, found.line = match[1], int(match[2]) or None
    return found


def fault_at(address: str | None) -> Fault:
    number = 0 if address == "(nil)" else hexadecimal(address)
    # Tools also print 0 for a fault whose address the processor does not report, so 0 gets no category.
    return Fault(number, category=FaultCategory.NULL if number and number < 1 << 16 else None)


def run_of(
    lines: list[str], start: int, pattern: re.Pattern[str], patience: int = 2
) -> Iterator[tuple[int, re.Match[str]]]:
    """Matching lines from `start` on, past a few that do not match, such as blank ones and other threads' output."""
    misses = 0
    for index in range(start, len(lines)):
        if match := pattern.match(lines[index]):
            misses = 0
            yield index, match
        elif (misses := misses + 1) > patience:
            return


def numbered_run(
    lines: list[str], start: int, pattern: re.Pattern[str], patience: int = 2
) -> list[tuple[int, re.Match[str]]]:
    """The same, while the group `number` rises."""
    rows: list[tuple[int, re.Match[str]]] = []
    for row in run_of(lines, start, pattern, patience):
        if rows and int(row[1]["number"]) <= int(rows[-1][1]["number"]):
            break
        rows.append(row)
    return rows


def passage_of_rows(start: int, rows: list[tuple[int, re.Match[str]]], crash: Crash, trust: Trust) -> Passage | None:
    if not rows:
        return None
    crash.missing_frames = int(rows[0][1].groupdict().get("number") or 0) if trust != Trust.THROW_SITE else 0
    return Passage(start, rows[-1][0] + 1, crash, trust)


def mark_handler(frames: list[Frame]) -> list[Frame]:
    """A handler's own backtrace starts in the handler, and returns through libc's signal trampoline."""
    for index, found in enumerate(frames[:8]):
        in_libc = re.match(r"lib(c|pthread)[.-]|linux-vdso", found.module or "")
        trampoline = re.fullmatch(
            r"_*(sigaction|sigtramp|restore_rt|killpg|funlockfile|kernel_rt_sigreturn)",
            (found.function or "").removesuffix("()"),
        )
        if trampoline or (in_libc and found.function is None):
            for printed in frames[: index + 1]:
                printed.handler = True
            break
    return frames


def is_idle(thread: Thread) -> bool:
    return any(_WAITS.search(found.function or "") for found in thread.frames[:3])


def crash_on_threads(threads: list[Thread], chosen: Thread | None = None) -> Crash:
    """Unless the text says which thread crashed: one that is dying, else the only one at work."""
    dying = [thread for thread in threads if any(_DIES.fullmatch(found.function or "") for found in thread.frames[:12])]
    busy = [thread for thread in threads if not is_idle(thread)]
    chosen = chosen or next(iter(dying or (busy if len(busy) == 1 else [])), None)
    crash = Crash(Kind.CRASH, other_threads=[thread for thread in threads if thread is not chosen])
    if chosen:
        crash.frames, crash.python_frames = chosen.frames, chosen.python_frames
        crash.thread_id, crash.thread_name = chosen.id, chosen.name
    else:
        crash.kind = Kind.INCOMPLETE
        crash.notes.append(
            "No thread in this text is shown to have crashed. Paste gdb's `received signal` line and `bt`."
        )
    return crash
