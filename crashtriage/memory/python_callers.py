"""The Python calls that led to the crash, for decoders to read their variables."""

from __future__ import annotations

import logging
import re
from typing import Callable, Hashable, Sequence, TypeVar

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.python_calls import Call, calls_of
from crashtriage.memory.python_objects import Heap
from crashtriage.memory.scene import Scene, StoppedThread
from crashtriage.model.workers import employers_of, native_top

T = TypeVar("T")

_log = logging.getLogger(__name__)
_MOST_CALLERS = 64


def calling_threads(scene: Scene) -> list[StoppedThread]:
    """The crashed thread, or for a worker, each Python thread that has called into the library where it works."""
    crashed, *others = scene.threads
    if crashed.thread.python_frames:
        return [crashed]
    employers = employers_of(crashed.thread.frames, [held.thread for held in others])[:_MOST_CALLERS]
    return [held for held in others if any(held.thread is thread for thread in employers)]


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
    found = [read(_calls(heap, held)) for held in calling_threads(scene)]
    if len({None if one is None else identity(one) for one in found}) != 1:
        _log.debug("%d threads might have started the crashed worker, and they are at different places", len(found))
        return None
    return found[0]


def _calls(heap: Heap, held: StoppedThread) -> list[Call]:
    calls = calls_of(heap, held.registers.get("fs_base") or held.registers.get("tpidr", 0))
    for call, frame in zip(calls, held.thread.python_frames):
        if (call.file, call.function) != (frame.file, frame.function):
            break
        if frame.line:
            call.line = frame.line  # it is slow to work out again in a very long function
    return calls


def depth_of(scene: Scene, call_index: int) -> int:
    """For `Scene.offer_node`. Python calls count as frames that follow the native ones above them."""
    return len(native_top(scene.threads[0].thread.frames)) + call_index
