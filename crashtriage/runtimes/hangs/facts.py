"""Facts about a hang and about a job's ranks."""

import os

from crashtriage.common.markup import code
from crashtriage.diagnosis.facts import Fact
from crashtriage.model.case import Case
from crashtriage.model.hang import LOCKS, HangKind, Wait
from crashtriage.runtimes.hangs.words import story_of_ranks, waits_in_words


def _waits(case: Case) -> list[Wait]:
    return case.crash.hang.waits if case.crash.hang else []


def _last(case: Case) -> Wait:
    """The wait that holds the others up, unless the process gets on or is deadlocked."""
    hang = case.crash.hang
    return hang.waits[-1] if hang and hang.waits and hang.kind in (HangKind.WAITING, HangKind.BUSY) else Wait()


def _wait_story(case: Case) -> str:
    *others, last = waits_in_words(_waits(case)) or [""]
    return f"{others[0]}, while {last}" if len(others) == 1 else "; ".join([*others, last])


def _busy_story(case: Case) -> str | None:
    hang, node = case.crash.hang, case.crash.node
    if hang is None or not hang.waits:
        return None
    own = hang.waits[-1]
    place = code(own.function or own.process or "unknown code", 120)
    if node and node.source and not node.suspected:
        place = f"the model, near {code(_busy_place(case))}"
    if own.pid != hang.waits[0].pid:
        place += f" of a child process (pid {own.pid})"
    return f"all {hang.samples} samples in {hang.seconds:g} s are in {place}, and show no progress"


def _busy_place(case: Case) -> str | None:
    node, own = case.crash.node, _last(case)
    return os.path.basename(node.source) if node and node.source and not node.suspected else own.source or own.function


def _ranks_story(case: Case) -> str | None:
    story = story_of_ranks(case.crash)
    return story.sentence if story else None


def _odd_rank(case: Case) -> str | None:
    story = story_of_ranks(case.crash)
    return str(story.odd_rank) if story and story.odd_rank is not None else None


def _statuses(case: Case, only_own: bool) -> list[str]:
    job, own = case.crash.job, case.crash.process.rank
    return [state.status for state in job.ranks if state.rank == own or not only_own] if job else []


FACTS: dict[str, Fact] = {
    "wait_story": _wait_story,
    "busy_place": _busy_place,
    "busy_story": _busy_story,
    "progress_story": lambda case: case.crash.hang and case.crash.hang.progress,
    "wait.awaited": lambda case: _last(case).awaited,
    "wait.wants": lambda case: _last(case).wants,
    "wait.function": lambda case: _last(case).function,
    "wait.pid": lambda case: _last(case).pid,
    "wait.holder": lambda case: _last(case).holder,
    "wait.holder_is_gone": lambda case: _last(case).holder_is_gone,
    "waits.awaited": lambda case: [wait.awaited for wait in _waits(case)],
    "waits.own_code": lambda case: any(wait.is_own_code for wait in _waits(case)),
    "waits.locks": lambda case: sum(wait.awaited in LOCKS for wait in _waits(case)),
    "wait.own_code": lambda case: _last(case).is_own_code,
    "ranks_story": _ranks_story,
    "odd_rank": _odd_rank,
    "rank_statuses": lambda case: _statuses(case, only_own=False),
    "rank_status": lambda case: _statuses(case, only_own=True),  # of the record's process
}
