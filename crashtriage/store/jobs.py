"""Each node of a distributed job, and each rank's log, makes a record of its own. Together they tell one story."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from crashtriage.diagnosis.ranks import merged, tell_story
from crashtriage.model.job import RankState, RankStatus
from crashtriage.store.records import JobPart, Summary


@dataclass
class JoinedJob:
    ranks: list[RankState]
    lead: Summary  # the record of the rank that explains the others
    followers: set[str]  # the ids of the records that only wait for that rank, or fell with it


def join_jobs(crashes: Iterable[Summary]) -> dict[str, JoinedJob]:
    """By crash id, for the jobs that have several records."""
    by_key = defaultdict(list)
    for crash in crashes:
        if crash.job:
            by_key[crash.job.key].append((crash, crash.job))
    joined: dict[str, JoinedJob] = {}
    for records in by_key.values():
        for run in _runs(records):
            if len(run) > 1:
                joined |= dict.fromkeys((crash.id for crash, _ in run), _joined(run))
    return joined


def without_followers(crashes: Iterable[Summary], jobs: dict[str, JoinedJob]) -> list[Summary]:
    return [crash for crash in crashes if crash.id not in jobs or crash.id not in jobs[crash.id].followers]


def _runs(records: list[tuple[Summary, JobPart]]) -> list[list[tuple[Summary, JobPart]]]:
    """A key comes back when the job is run again, so only records of processes that lived at the same time join."""
    runs: list[list[tuple[Summary, JobPart]]] = []
    last_end, ranks = "", set[int | None]()
    for crash, part in sorted(records, key=lambda record: record[1].started):
        if not runs or part.started > last_end or part.rank in ranks:
            runs.append([])
            last_end, ranks = "", set()
        runs[-1].append((crash, part))
        last_end = max(last_end, part.ended)
        ranks.add(part.rank)
    return runs


def _joined(run: list[tuple[Summary, JobPart]]) -> JoinedJob:
    ranks = merged(state for _, part in run for state in part.ranks)
    story = tell_story(ranks)
    odd_rank = story.odd_rank if story else None
    lead = next((crash for crash, part in run if part.rank == odd_rank), run[0][0])
    # A rank that failed or stalled in its own way may be another bug, so it keeps its row.
    dependent = {state.rank for state in ranks if state.status in (RankStatus.VICTIM, RankStatus.WAITING)}
    followers = {crash.id for crash, part in run if part.rank in dependent} - {lead.id}
    return JoinedJob(ranks, lead, followers)
