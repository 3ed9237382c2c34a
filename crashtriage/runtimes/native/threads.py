"""Whether a failure needs several threads. Runtimes with thread pools of their own use this too."""

from __future__ import annotations

import os
import shutil

from crashtriage.model.crash import Crash
from crashtriage.model.enums import Kind
from crashtriage.rules.experiments import Change, Lab, Rank, Result, after_what_is_known

_OPENMP = ("libgomp", "libomp", "libiomp")
_POOL_SIZES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def thread_count(crash: Crash) -> int:
    return 1 + sum(thread.pid is None for thread in crash.other_threads)


def has_pool_threads(crash: Crash) -> bool:
    """Some thread is one of OpenMP's workers."""
    stacks = [crash.frames, *(thread.frames for thread in crash.other_threads)]
    return any((frame.module or "").startswith(_OPENMP) for frames in stacks for frame in frames)


def rank_of_threads(lab: Lab) -> Rank | None:
    crash = lab.case.crash
    if crash.kind not in (Kind.CRASH, Kind.HANG) or crash.gpu or lab.case.diagnosis.hidden_in:
        return None
    return Rank.ROUTINE


def with_one_thread(lab: Lab, change: Change, way_out: str) -> None:
    """Concludes if the change, which shrinks some pool to one thread, cures the failure."""
    change.if_passes, change.if_same = "It needs several threads.", "It does not need that pool's threads."
    result = lab.attempt(change)
    if result.same and result.case and thread_count(result.case.crash) == 1:
        result.row.shows, result.row.rules_out = "It happens with a single thread.", "a race between threads"
    if not lab.confirm(result, is_long_shot=True):
        return
    summary = "The failure needs several threads: it came in every run with them, and in none with one."
    if lab.is_erratic:
        summary = "The failure needs several threads, and varies from run to run, which points to a race between them."
    lab.conclude(after_what_is_known(lab, summary), lab.owner, way_out=way_out)


def shrink_pools(lab: Lab) -> None:
    before = thread_count(lab.case.crash)

    def took_effect(result: Result) -> bool:
        """A program may size its pools itself. If it passes, confirming that is the proof."""
        if result.case is None or thread_count(result.case.crash) == 1:
            return True
        return thread_count(result.case.crash) < before and not has_pool_threads(result.case.crash)

    change = Change("one thread (`OMP_NUM_THREADS=1`)", took_effect, dict.fromkeys(_POOL_SIZES, "1"))
    settings = " ".join(f"{name}=1" for name in _POOL_SIZES)
    with_one_thread(lab, change, f"Use one thread, which was run and passes: `{settings} {{command}}`")


def rank_of_pinning(lab: Lab) -> Rank | None:
    has_parallel_threads = thread_count(lab.case.crash) > 1 and len(os.sched_getaffinity(0)) > 1
    if rank_of_threads(lab) is None or not has_parallel_threads or not shutil.which("taskset"):
        return None
    return Rank.LONG_SHOT


def pin_to_one_processor(lab: Lab) -> None:
    """For threads that the program starts itself. taskset fails unless it has taken effect."""
    pin = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    change = Change("one processor", lambda result: True, command=[*pin, *lab.command])
    change.if_passes = "It needs several processors."
    change.if_same = "It does not need several processors, though threads still take turns on one."
    if lab.confirm(lab.attempt(change), is_long_shot=True):
        summary = "The failure needs several processors: it is a race between threads, or it depends on their number."
        lab.conclude(
            after_what_is_known(lab, summary),
            lab.owner,
            ["One processor only makes a race rare. To find it, build your native code with `-fsanitize=thread`."],
            f"Use one processor, which was run and passes: `{' '.join(pin)} {{command}}`",
        )
