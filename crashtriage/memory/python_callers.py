"""Which Python thread the crash belongs to. A native worker has no Python frames, but works for a thread that has."""

from __future__ import annotations

import logging
import re
from itertools import takewhile
from typing import Callable, Hashable, Sequence, TypeVar

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.python_calls import Call, calls_of
from crashtriage.memory.python_objects import Heap
from crashtriage.memory.scene import HeldThread, Scene
from crashtriage.model.crash import Frame

T = TypeVar("T")

_log = logging.getLogger(__name__)
_ON_EVERY_STACK = re.compile(r"(libc|libpthread|libstdc\+\+|libgcc_s|ld)[.-]|lib[gi]?omp|(lib)?python|\[vdso")
_MOST_CALLERS = 64


def calling_threads(scene: Scene) -> list[HeldThread]:
    """The crashed thread, or for a worker, each Python thread that has called into the library where it works."""
    crashed, *others = scene.threads
    if crashed.thread.python_frames:
        return [crashed]
    libraries = [frame.module for frame in crashed.thread.frames if not _ON_EVERY_STACK.match(frame.module or "libc.")]
    in_python = [held for held in others if held.thread.python_frames]
    for library in dict.fromkeys(libraries):
        if callers := [held for held in in_python if library in {frame.module for frame in _native_top(held)}]:
            return callers[:_MOST_CALLERS]
    return []


def _native_top(held: HeldThread) -> list[Frame]:
    return list(takewhile(lambda frame: "PyEval_EvalFrame" not in (frame.function or ""), held.thread.frames))


def has_frame(scene: Scene, pattern: re.Pattern[str]) -> bool:
    """Whether a calling thread has such a "file:function". This reads no memory, so most crashes cost nothing."""
    frames = (frame for held in calling_threads(scene) for frame in held.thread.python_frames)
    return any(pattern.search(f"{frame.file}:{frame.function}") for frame in frames)


def read_from_callers(
    scene: Scene, read: Callable[[Sequence[Call]], T | None], identity: Callable[[T], Hashable]
) -> T | None:
    """What `read` finds in the calling thread. If several might be that thread, they must agree."""
    if scene.python_module is None:
        return None
    try:
        heap = Heap(scene.new_reader(), scene.python_module)
    except Unreadable:
        _log.debug("the objects of this release of Python are not known")
        return None
    found = [read(calls_of(heap, _thread_pointer(held))) for held in calling_threads(scene)]
    if len({None if one is None else identity(one) for one in found}) != 1:
        _log.debug("%d threads might have started the crashed worker, and they are at different places", len(found))
        return None
    return found[0]


def _thread_pointer(held: HeldThread) -> int:
    return held.registers.get("fs_base") or held.registers.get("tpidr", 0)


def depth_of(scene: Scene, call_index: int) -> int:
    """For `Scene.offer_node`. Python calls count as frames that follow the native ones above them."""
    return len(_native_top(scene.threads[0])) + call_index
