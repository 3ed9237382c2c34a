"""Experiments on PyTorch's own thread pool."""

from __future__ import annotations

from crashtriage.rules.experiments import Change, Inquiry, Lab, Rank
from crashtriage.runtimes.native.threads import has_pool_threads, rank_of_threads, with_one_thread


def _rank(lab: Lab) -> Rank | None:
    """A script that calls `set_num_threads` overrides OMP_NUM_THREADS."""
    crash = lab.case.crash
    return rank_of_threads(lab) if "torch" in crash.environment.versions and has_pool_threads(crash) else None


def _shrink_the_pool(lab: Lab) -> None:
    words = "one thread (`torch.set_num_threads(1)`)"
    change = Change(words, lambda result: result.noted("changed"), patches={"torch_threads": True})
    with_one_thread(lab, change, "Make your script's call `torch.set_num_threads(1)`, which was run and passes.")


INQUIRIES = [Inquiry(_rank, _shrink_the_pool)]
