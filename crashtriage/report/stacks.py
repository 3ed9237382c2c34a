"""Stacks as lines of text, with Python frames in their places."""

import os
from collections import defaultdict
from collections.abc import Callable

from crashtriage.common.markup import counted, shortened
from crashtriage.model.case import Case
from crashtriage.model.crash import Frame, PythonFrame, Thread
from crashtriage.signature.frames import DEEPEST
from crashtriage.signature.names import normalise
from crashtriage.signature.teams import own_frame_count

_SHORT_NATIVE, _SHORT_PYTHON = 10, 6


def _native_line(index: int, frame: Frame, name: str | None) -> str:
    offset = f"+{frame.offset:#x}" if frame.offset is not None and not frame.function else ""
    place = f"{os.path.basename(frame.file)}:{frame.line}" if frame.file else (frame.module or "") + offset
    address = f"{frame.address:#x} " if frame.address is not None and not frame.function and not offset else ""
    flags = (
        " (inlined)" * frame.inlined + " (found by scanning)" * frame.scanned + " (nearest export)" * frame.approximate
    )
    cycle = f"\n    ... the last {counted(frame.cycle_length, 'frame')} again, {frame.cycle_repeats} more times" * bool(
        frame.cycle_repeats
    )
    return f"#{index:<2} {address}{name or '??'}{flags}  {shortened(place, 100)}".rstrip() + cycle


def _python_line(frame: PythonFrame, whole_path: bool) -> str:
    file = frame.file if whole_path else frame.file.rpartition("-packages/")[2]
    return f"py  {shortened(frame.function, 100)}  {shortened(file, 200)}:{frame.line or '?'}"


def _merged(
    frames: list[Frame], python: list[PythonFrame], native_line: Callable[[int], str | None], whole_path: bool
) -> list[str]:
    at_frame = defaultdict(list)
    for frame in python:
        at_frame[frame.native_index].append(_python_line(frame, whole_path))
    lines: list[str] = []
    for index in range(len(frames)):
        lines += [*at_frame.pop(index, []), *filter(None, [native_line(index)])]
    return lines + [line for unplaced in at_frame.values() for line in unplaced]


def short_stack(case: Case, most: int = _SHORT_NATIVE) -> list[str]:
    """The frames that mean something. Their numbers show where plumbing was left out."""
    crash = case.crash
    names = {
        index: frame.function and normalise(frame.function).base for index, frame in enumerate(crash.frames[:DEEPEST])
    }
    telling = [
        index
        for index, fate in enumerate(case.verdict.fates[: own_frame_count(crash)])
        if fate.meaningful or "InterpreterStateImpl::run" in fate.name
    ]
    distinct = {names[index] or index: index for index in reversed(telling)}
    shown = {0, *(sorted(distinct.values()) or range(3))}
    shown = {*sorted(shown)[:most], *(index for index in names if crash.frames[index].cycle_repeats)}

    def line(index: int) -> str | None:
        return _native_line(index, crash.frames[index], shortened(names[index] or "", 120)) if index in shown else None

    return _merged(crash.frames, crash.python_frames[: min(most, _SHORT_PYTHON)], line, whole_path=False)


def full_stack(frames: list[Frame], python: list[PythonFrame], most: int, width: int) -> list[str]:
    def line(index: int) -> str:
        name = frames[index].function
        return _native_line(index, frames[index], name and shortened(name, width))

    lines = _merged(frames[:most], python[:most], line, whole_path=True)
    left_out = max(len(frames) - most, 0) + max(len(python) - most, 0)
    return lines + [f"... {counted(left_out, 'outer frame')} left out"] * bool(left_out)


def other_threads(threads: list[Thread], most_threads: int, most: int, width: int) -> list[str]:
    """Threads with the same stack are shown once, and those that run Python come first."""
    alike = defaultdict(list)
    for thread in sorted(threads, key=lambda thread: not thread.python_frames):
        alike["\n".join(full_stack(thread.frames, thread.python_frames, most, width))].append(thread)
    lines = []
    for stack, (first, *others) in list(alike.items())[:most_threads]:
        heading = " ".join(
            filter(
                None,
                [
                    "Thread",
                    str(first.id or ""),
                    shortened(first.name or "", 40),
                    f"of process {first.pid}" if first.pid else "",
                ],
            )
        )
        lines += [heading + (f", and {len(others)} more like it" if others else "") + ":", stack, ""]
    return lines[:-1] + [f"... {len(alike) - most_threads} more stacks left out"] * (len(alike) > most_threads)
