"""A hang and a job's ranks, in the headline and in labelled rows."""

from collections.abc import Iterator

from crashtriage.common.markup import code, counted
from crashtriage.model.case import Case
from crashtriage.model.crash import Crash
from crashtriage.model.enums import Kind
from crashtriage.model.hang import Hang, HangKind, Wait
from crashtriage.model.job import RankStatus
from crashtriage.report.phrases import who
from crashtriage.runtimes.hangs.words import state_of, story_of_ranks, waits_in_words

_MOST_NAMED = 4


def headline(case: Case) -> str:
    crash = case.crash
    assert crash.hang is not None
    kind, waits, story = crash.hang.kind, crash.hang.waits, story_of_ranks(crash)
    if kind is HangKind.DEADLOCK:
        return f"Deadlock in {', '.join(dict.fromkeys(map(_name, waits[:_MOST_NAMED])))}"
    place = _name(waits[-1]) if waits else "unknown code"
    if crash.kind is Kind.RUNNING:
        return f"Not hung: it makes progress in {place}"
    if story and crash.job and any(state.status is RankStatus.WAITING for state in crash.job.ranks):
        return f"Hang: {story.sentence}"
    if kind is HangKind.PROGRESS:
        return f"Timed out in {place}, while it made progress"
    if kind is HangKind.BUSY:
        return f"Busy in {place}"
    return f"Hang in {place}, {state_of(waits[-1].awaited if waits else None)}"


def _name(wait: Wait) -> str:
    return code(wait.function or wait.process or "unknown code", 120)


def observation(crash: Crash, hang: Hang) -> str:
    samples = f"{counted(hang.samples, 'sample')} in {hang.seconds:g} s"
    return f"{who(crash)} used {hang.processors:.0%} of a processor, over {samples}."


def rows(case: Case) -> Iterator[tuple[str, str]]:
    """What the cause does not say already."""
    crash, cause = case.crash, case.diagnosis.cause.summary.lower()
    story = story_of_ranks(crash)
    if story and story.sentence.lower() not in cause:
        yield "Ranks", story.sentence
    if crash.hang is None:
        return
    clauses = waits_in_words(crash.hang.waits)
    is_told = len(clauses) == 1 and (crash.hang.kind is not HangKind.WAITING or clauses[0].lower() in cause)
    for clause in [] if is_told else clauses:
        yield "Thread", clause
