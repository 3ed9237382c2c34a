"""When ranks die, the first failure is the record, and those that fell with it are listed in it."""

import os
import time
from collections.abc import Iterable
from dataclasses import replace

from crashtriage.common.clock import timestamp
from crashtriage.diagnosis.victims import is_victim, status_of_failed_rank
from crashtriage.model.crash import Crash, Process, Thrown
from crashtriage.model.enums import Kind, Origin
from crashtriage.model.job import Job, RankState, RankStatus
from crashtriage.process.elf.process_state import signal_name
from crashtriage.process.hangs.places import function_of_rank
from crashtriage.process.launch.ranks import RankProcess
from crashtriage.rules.waits import launchers


def ranks_of_one_job(processes: Iterable[RankProcess], job: Job | None = None) -> list[RankProcess]:
    """By default the last job to start: a launcher may be a rank of the scheduler's, and may start its own again."""
    processes = list(processes)
    key = (job or processes[-1].job).key if processes else None
    return [process for process in processes if process.job.key == key]


def as_one_story(crashes: list[Crash], ranks: list[RankProcess]) -> list[Crash]:
    """`crashes` are in the order that they came. A rank that failed in its own way keeps its record."""
    by_rank = {process.rank: process for process in ranks}
    # A helper outside the job may crash too. The rest of those with no rank are tracebacks in the output.
    outsiders = [crash for crash in crashes if crash.process.rank is None and crash.process.pid]
    tracebacks = [crash for crash in crashes if crash.process.rank is None and not crash.process.pid]
    _give_ranks(tracebacks, _failed_unheard(ranks, crashes))
    of_ranks = [crash for crash in crashes if crash.process.rank is not None]
    records = [crash for crash in of_ranks if not is_victim(crash)]
    records = records or _silent_exit(_failed_unheard(ranks, crashes)) or of_ranks[:1]
    states = {state.rank: state for process in ranks if (state := _state_at_end(process))}
    states |= {state.rank: state for state in (_state_of(crash, by_rank) for crash in [*of_ranks, *records])}
    for crash in records:
        job = crash.job or (ranks[0].job if ranks else Job())
        started = timestamp(min(process.started for process in ranks)) if ranks else job.started
        crash.job = replace(job, started=started, ranks=[states[rank] for rank in sorted(states)])
        if crash.process.pid is None and (process := by_rank.get(crash.process.rank or 0)):
            crash.process = _process(process)
    return [*records, *outsiders] or crashes


def _failed_unheard(ranks: list[RankProcess], crashes: list[Crash]) -> list[RankProcess]:
    """Those that failed by themselves and have no record, the earliest first."""
    heard = {crash.process.rank for crash in crashes}
    failed = [process for process in ranks if process.code and not process.was_told_to_end]
    return sorted((process for process in failed if process.rank not in heard), key=lambda process: process.ended or 0)


def _give_ranks(tracebacks: list[Crash], unheard: list[RankProcess]) -> None:
    """A traceback names its rank only once that has joined the others. The victims are the last to end."""
    for crash in sorted(tracebacks, key=is_victim):
        if unheard and not _is_launchers(crash):
            crash.process = _process(unheard.pop(-1 if is_victim(crash) else 0))


def _is_launchers(crash: Crash) -> bool:
    thrown = (crash.exception and crash.exception.type) or ""
    return any(launcher.error and thrown.endswith(launcher.error) for launcher in launchers())


def _silent_exit(unheard: list[RankProcess]) -> list[Crash]:
    for process in unheard:
        code = process.code or 0
        ending = f"exited with status {code}" if code > 0 else f"was ended by {signal_name(-code)}"
        error = Thrown(message=f"The rank {ending}, and printed no error.")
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
    status = status_of_failed_rank(crash)
    return RankState(rank, status, function_of_rank(crash), crash.time or timestamp(ended or time.time()))
