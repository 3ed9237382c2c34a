"""Stacks as lines of text, with Python frames in their places."""

import os
from collections import defaultdict
from collections.abc import Callable

from crashtriage.common.markup import counted, shortened
from crashtriage.model.case import Case
from crashtriage.model.crash import Frame, PythonFrame, Thread
from crashtriage.signature.frames import DEEPEST
from crashtriage.signature.names import normalise
from crashtriage.signature.stackless import is_installed
from crashtriage.signature.teams import own_frame_count

_SHORT_NATIVE, _SHORT_PYTHON = 10, 6


def _native_line(index: int, frame: Frame, name: str | None) -> str:
    words = [name or "??"]
    if not frame.function and frame.offset is None and frame.address is not None:
        words.insert(0, f"{frame.address:#x}")
    flags = {"(inlined)": frame.inlined, "(found by scanning)": frame.scanned, "(nearest export)": frame.approximate}
    words += [flag for flag, is_set in flags.items() if is_set]
    line = f"#{index:<2} {' '.join(words)}  {shortened(_place(frame), 100)}".rstrip()
    if frame.cycle_repeats:
        line += f"\n    ... the last {counted(frame.cycle_length, 'frame')} again, {frame.cycle_repeats} more times"
    return line


def _place(frame: Frame) -> str:
    if frame.file:
        return f"{os.path.basename(frame.file)}:{frame.line}"
    if not frame.function and frame.offset is not None:
        return f"{frame.module or ''}+{frame.offset:#x}"
    return frame.module or ""


def _python_line(frame: PythonFrame, whole_path: bool) -> str:
    file = frame.file
    if not whole_path:
        file = file.rpartition("-packages/")[2] if is_installed(frame) else os.path.basename(file)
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
    crash, fates = case.crash, case.verdict.fates[: own_frame_count(case.crash)]
    first_of_each: dict[str, int] = {}
    for index, fate in enumerate(fates):
        if fate.meaningful:
            first_of_each.setdefault(fate.name, index)
    shown = set(sorted({0, *(first_of_each.values() or range(3))})[:most])
    shown |= {index for index, frame in enumerate(crash.frames[:DEEPEST]) if frame.cycle_repeats}

    def line(index: int) -> str | None:
        if index not in shown:
            return None
        frame = crash.frames[index]
        name = normalise(frame.function).base if frame.function else ""
        if name and index < len(fates) and fates[index].meaningful:
            name = fates[index].name  # for a loop wrapper, the kernel that was inlined into it
        return _native_line(index, frame, shortened(name, 120))

    return _merged(crash.frames, _telling_python(crash.python_frames, most), line, whole_path=False)


def _telling_python(frames: list[PythonFrame], most: int) -> list[PythonFrame]:
    """The innermost few, and then only the user's own."""
    library_room = most // 3
    telling = [frame for place, frame in enumerate(frames) if place < library_room or not is_installed(frame)]
    return (telling if len(telling) > library_room else frames)[: min(most, _SHORT_PYTHON)]


def full_stack(frames: list[Frame], python: list[PythonFrame], most: int, width: int) -> list[str]:
    def line(index: int) -> str:
        name = frames[index].function
        return _native_line(index, frames[index], name and shortened(name, width))

    lines = _merged(frames[:most], python[:most], line, whole_path=True)
    left_out = max(len(frames) - most, 0) + max(len(python) - most, 0)
    if left_out:
        lines.append(f"... {counted(left_out, 'outer frame')} left out")
    return lines


def other_threads(threads: list[Thread], most_threads: int, most: int, width: int) -> list[str]:
    """Threads with the same stack are shown once, and those that run Python come first."""
    alike = defaultdict(list)
    for thread in sorted(threads, key=lambda thread: not thread.python_frames):
        alike["\n".join(full_stack(thread.frames, thread.python_frames, most, width))].append(thread)
    lines = []
    for stack, group in list(alike.items())[:most_threads]:
        lines += [_thread_heading(group), stack, ""]
    lines = lines[:-1]
    if len(alike) > most_threads:
        lines.append(f"... {len(alike) - most_threads} more stacks left out")
    return lines


def _thread_heading(alike: list[Thread]) -> str:
    first = alike[0]
    heading = " ".join(filter(None, ["Thread", str(first.id or ""), shortened(first.name or "", 40)]))
    if first.pid:
        heading += f" of process {first.pid}"
    if len(alike) > 1:
        heading += f", and {len(alike) - 1} more like it"
    return f"{heading}:"
