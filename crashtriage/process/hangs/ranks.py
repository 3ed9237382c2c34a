"""The ranks among the examined processes, and the one that the others wait for."""

import re
from contextlib import suppress

from crashtriage.common.clock import timestamp
from crashtriage.diagnosis.ranks import tell_story
from crashtriage.memory.protocols import Unreadable
from crashtriage.model.hang import Awaited
from crashtriage.model.job import Job, RankState, RankStatus, job_in
from crashtriage.process.hangs.chains import Chain, Chains, interest
from crashtriage.process.hangs.places import function_of_rank
from crashtriage.process.hangs.progress import sign_of_progress
from crashtriage.process.hangs.subjects import Subject
from crashtriage.rules.waits import launchers


def job_of(subjects: list[Subject], chains: Chains) -> tuple[Job, Chain] | None:
    """The job, and the chain of its odd rank."""
    ranks, job = _ranks(subjects)
    if job is None:
        return None
    followed = {rank: chains.follow(chains.main(subject)) for rank, subject in ranks.items()}
    job.ranks = [_state(rank, chain) for rank, chain in sorted(followed.items())]
    for rank, chain in followed.items():
        own = chain[-1].subject.capture(chain[-1].thread).crash
        own.process.rank = rank
    job.started = timestamp(min(subject.started for subject in ranks.values()))
    story = tell_story(job.ranks)
    if story and story.odd_rank is not None and any(state.status is RankStatus.WAITING for state in job.ranks):
        return job, followed[story.odd_rank]
    odd_rank = story.odd_rank if story else None
    return job, followed[min(followed, key=lambda rank: (interest(followed[rank]), rank != odd_rank, rank))]


def _ranks(subjects: list[Subject]) -> tuple[dict[int, Subject], Job | None]:
    """A rank's workers have its variables too, and a launcher may have those of the scheduler that started it."""
    members = []
    for subject in sorted(subjects, key=lambda subject: (subject.started, subject.pid)):
        capture = subject.capture(subject.threads[0])
        rank, job = capture.crash.process.rank, job_in(capture.variables)
        if job is None and (spawned := _spawned_rank(subject)) is not None:
            rank, job = spawned, Job()
        if job and rank is not None and not subject.has_ended:
            members.append((subject, rank, job))
    if not members:
        return {}, None
    innermost = members[-1][2]
    ranks: dict[int, Subject] = {}
    for subject, rank, job in members:
        if job.key == innermost.key:
            ranks.setdefault(rank, subject)
    return ranks, innermost


def _spawned_rank(subject: Subject) -> int | None:
    for call in subject.picture.calls[subject.threads[0]]:
        for launcher in launchers():
            if launcher.python_function and re.fullmatch(launcher.python_function, f"{call.file}:{call.function}"):
                with suppress(Unreadable):
                    return call[launcher.rank_variable].integer()
    return None


def _state(rank: int, chain: Chain) -> RankState:
    for step in chain:
        # NCCL's collectives return at once, and the rank then waits wherever it next needs a result from the GPU.
        if step.wait.awaited in (Awaited.COLLECTIVE, Awaited.GPU) and not sign_of_progress(step):
            return RankState(rank, RankStatus.WAITING, step.wait.wants, timestamp())
    stacks = [step.subject.capture(step.thread).crash for step in chain]
    in_python = next((crash for crash in stacks if crash.python_frames), stacks[-1])
    return RankState(rank, RankStatus.ELSEWHERE, function_of_rank(in_python), timestamp())
