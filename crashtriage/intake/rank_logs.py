"""Logs that lie side by side and differ only in a rank's number are one job's."""

import glob
import hashlib
import os
import re
from functools import lru_cache

from crashtriage.common.clock import timestamp
from crashtriage.diagnosis.victims import status_of_failed_rank
from crashtriage.model.crash import Crash
from crashtriage.model.enums import Kind
from crashtriage.model.job import Job, RankState
from crashtriage.signature.stackless import user_frame

# These say that the number is a rank's: rank3.log, rank_3/err.txt, workerlog.3, and torchrun's attempt_0/3/stderr.log.
_RANK_IN_PATH = re.compile(r"(?i)(?:(?<![a-z])rank[-_.]?|workerlog\.|/attempt_\d+/)(\d{1,6})(?!\d)[^/]*(?:/[^/]+)?$")
# These may be, if the log gives the same rank: 3.err, worker-3.log, and Slurm's slurm-81234-3.out.
_NUMBER_IN_NAME = re.compile(r"(?i)(?:/|(?:worker|task|proc|gpu)[-_.]?|\d{4}[-_.])(\d{1,6})(?:\.[a-z]+)*$")
_LONGEST_TIMEOUT = 3600  # seconds for which a victim may outlive the rank that failed


def add_job(crashes: list[Crash], path: str, modified: float) -> None:
    """A log's last failure is the one that ended its rank."""
    if not crashes or crashes[-1].kind == Kind.INCOMPLETE or crashes[-1].job:
        return
    crash, path = crashes[-1], os.path.abspath(path)
    found = _RANK_IN_PATH.search(path)
    if found is None:
        found = _NUMBER_IN_NAME.search(path)
        if found is None or int(found[1]) != crash.process.rank:
            return
    before, after = path[: found.start(1)], path[found.end(1) :]
    if crash.process.rank is None:
        crash.process.rank = int(found[1])
    caller = user_frame(crash)
    status = status_of_failed_rank(crash)
    state = RankState(crash.process.rank, status, caller.function if caller else None, timestamp(modified))
    key = hashlib.sha256(os.fsencode(f"{before}\0{after}")).hexdigest()[:16]
    crash.job = Job(key, _log_count(before, after), timestamp(max(modified - _LONGEST_TIMEOUT, 0)), [state])


@lru_cache(maxsize=64)
def _log_count(before: str, after: str) -> int | None:
    """The job's size, if there is a log for each rank from 0 on."""
    paths = glob.glob(f"{glob.escape(before)}[0-9]*{glob.escape(after)}")
    numbers = {path[len(before) :].removesuffix(after) for path in paths}
    ranks = sorted(int(number) for number in numbers if number.isdecimal())
    return len(ranks) if ranks == list(range(len(ranks))) else None
