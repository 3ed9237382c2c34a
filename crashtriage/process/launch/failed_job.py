"""When ranks die, the first failure is the record, and those that fell with it are listed in it."""

import os
import time
from collections.abc import Iterable
from dataclasses import replace

from crashtriage.common.clock import timestamp
from crashtriage.diagnosis.victims import is_victim
from crashtriage.model.crash import Crash, Process, Thrown
from crashtriage.model.enums import Kind, Origin
from crashtriage.model.job import Job, RankState, RankStatus
from crashtriage.process.hangs.places import function_of_rank
from crashtriage.process.launch.ranks import RankProcess


def ranks_of_one_job(processes: Iterable[RankProcess], job: Job | None = None) -> list[RankProcess]:
    """By default the last job to start: a launcher may be a rank of the scheduler's, and may start its own again."""
    processes = list(processes)
    key = (job or processes[-1].job).key if processes else None
    return [process for process in processes if process.job.key == key]


def as_one_story(crashes: list[Crash], ranks: list[RankProcess]) -> list[Crash]:
    """`crashes` are in the order that they came. A rank that failed in its own way keeps its record."""
    by_rank = {process.rank: process for process in ranks}
    of_ranks = [crash for crash in crashes if crash.process.rank is not None]
    records = [crash for crash in of_ranks if not is_victim(crash)]
    unheard = [process for process in ranks if process.rank not in {crash.process.rank for crash in of_ranks}]
    if not records:
        records = _launchers_account(crashes, unheard) or _silent_exit(unheard) or of_ranks[:1]
    states = {state.rank: state for process in ranks if (state := _state_at_end(process))}
    states |= {state.rank: state for state in (_state_of(crash, by_rank) for crash in [*of_ranks, *records])}
    for crash in records:
        job = crash.job or (ranks[0].job if ranks else Job())
        started = timestamp(min(process.started for process in ranks)) if ranks else job.started
        crash.job = replace(job, started=started, ranks=[states[rank] for rank in sorted(states)])
        if crash.process.pid is None and (process := by_rank.get(crash.process.rank or 0)):
            crash.process = _process(process)
    return records or crashes


def _failed_by_themselves(ranks: list[RankProcess]) -> list[RankProcess]:
    failed = [process for process in ranks if process.code and not process.was_told_to_end]
    return sorted(failed, key=lambda process: process.ended or 0)


def _launchers_account(crashes: list[Crash], unheard: list[RankProcess]) -> list[Crash]:
    """A rank's traceback names its rank only once it has joined the others."""
    nameless = [crash for crash in crashes if crash.process.rank is None and not _is_launchers(crash)]
    for crash, process in zip(nameless, _failed_by_themselves(unheard), strict=False):
        crash.process = _process(process)
        return [crash]
    return []


def _is_launchers(crash: Crash) -> bool:
    return is_victim(crash) or "ChildFailedError" in ((crash.exception and crash.exception.type) or "")


def _silent_exit(unheard: list[RankProcess]) -> list[Crash]:
    for process in _failed_by_themselves(unheard):
        error = Thrown(message=f"The rank exited with status {process.code}, and printed no error.")
        return [Crash(Kind.EXCEPTION, Origin.RUN, process=_process(process), exception=error)]
    return []


def _process(rank: RankProcess) -> Process:
    return Process(rank.pid, os.path.basename(rank.arguments[0]), rank.arguments, rank=rank.rank)


def _state_at_end(process: RankProcess) -> RankState | None:
    """Of a rank that left no record. One that ended well has left the collectives that the others wait in."""
    if process.ended is None:
        return None
    status = RankStatus.VICTIM if process.code or process.was_told_to_end else RankStatus.ELSEWHERE
    return RankState(process.rank, status, time=timestamp(process.ended))


def _state_of(crash: Crash, by_rank: dict[int, RankProcess]) -> RankState:
    rank = crash.process.rank or 0
    ended = by_rank[rank].ended if rank in by_rank else None
    status = RankStatus.VICTIM if is_victim(crash) else RankStatus.FAILED
    return RankState(rank, status, function_of_rank(crash), crash.time or timestamp(ended or time.time()))
