"""OpenMP's threads race to a fault. Whichever of them wins, the bug is the same."""

import re

from crashtriage.model.crash import Crash, Frame

_OPENMP_LIBRARY = re.compile(r"lib(gomp|iomp5|omp)\b")
_THREAD_START_FRAMES = 3  # start_thread and clone, and one to spare


def with_team_callers(crash: Crash) -> list[Frame]:
    """A worker's frames, followed by the callers of the parallel region on the thread that opened it."""
    if not crash.other_threads:
        return crash.frames
    start = _outermost_openmp_frame(crash.frames)
    if start is None or not _starts_a_thread(crash.frames[start + 1 :]):
        return crash.frames
    leaders = []
    for thread in crash.other_threads:
        opening = _outermost_openmp_frame(thread.frames)
        if opening is not None and thread.pid is None and not _starts_a_thread(thread.frames[opening + 1 :]):
            leaders.append(thread.frames[opening + 1 :])
    # With several teams at work, nothing shows which one this worker belongs to.
    return crash.frames[: start + 1] + leaders[0] if len(leaders) == 1 else crash.frames


def own_frame_count(crash: Crash) -> int:
    """How many of the frames from `with_team_callers` are the crashed thread's own."""
    pairs = zip(crash.frames, with_team_callers(crash), strict=False)
    return sum(own is rated for own, rated in pairs)


def _outermost_openmp_frame(frames: list[Frame]) -> int | None:
    for index in reversed(range(len(frames))):
        if _OPENMP_LIBRARY.match(frames[index].module or ""):
            return index
    return None


def _starts_a_thread(callers: list[Frame]) -> bool:
    in_libc = all((frame.module or "libc").startswith(("libc.", "libc-", "libpthread")) for frame in callers)
    return in_libc and len(callers) <= _THREAD_START_FRAMES
