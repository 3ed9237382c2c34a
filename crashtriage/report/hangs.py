"""A hang and a job's ranks, in the headline and in labelled rows."""

from collections.abc import Iterator

from crashtriage.common.markup import counted
from crashtriage.model.case import Case
from crashtriage.model.crash import Crash
from crashtriage.model.hang import Hang, HangKind
from crashtriage.report.phrases import who
from crashtriage.runtimes.hangs.words import story_of_ranks, waits_in_words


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
