"""A native worker thread has no Python frames, but works for a thread that has."""

from __future__ import annotations

import re
from itertools import takewhile

from crashtriage.model.crash import Frame, Thread

_ON_EVERY_STACK = re.compile(r"(libc|libpthread|libstdc\+\+|libgcc_s|ld)[.-]|lib[gi]?omp|(lib)?python|\[vdso")


def native_top(frames: list[Frame]) -> list[Frame]:
    """The frames above the innermost Python call."""
    return list(takewhile(lambda frame: "PyEval_EvalFrame" not in (frame.function or ""), frames))


def employers_of(worker: list[Frame], threads: list[Thread]) -> list[Thread]:
    """The Python threads that have called into the library in which the worker is."""
    libraries = [frame.module for frame in worker if frame.module and not _ON_EVERY_STACK.match(frame.module)]
    in_python = [thread for thread in threads if thread.python_frames]
    for library in dict.fromkeys(libraries):
        found = [thread for thread in in_python if library in {frame.module for frame in native_top(thread.frames)}]
        if found:
            return found
    return []
