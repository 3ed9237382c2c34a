"""A distributed job, as far as one record saw it."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field

from crashtriage.model.enums import Word

_WORLD_SIZES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS")
# The first of these that the launcher set in full. Slurm's step goes last, as torchrun's job may span several.
_JOB_NAMES = (
    ("TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"),
    ("MASTER_ADDR", "MASTER_PORT"),
    ("SLURM_JOB_ID", "SLURM_STEP_ID"),
    ("PMIX_NAMESPACE",),
)


class RankStatus(Word):
    FAILED = "failed"  # by itself: it crashed, was killed or raised an error
    VICTIM = "victim"  # it fell, or was ended, because another rank had
    WAITING = "waiting"  # in a collective
    ELSEWHERE = "elsewhere"  # alive, and in no collective


@dataclass
class RankState:
    rank: int
    status: RankStatus
    function: str | None = None  # the collective that it waits in, or else the function that it is in
    time: str | None = None  # UTC, like a crash's


@dataclass
class Job:
    key: str | None = None  # the same on all its nodes; a job on another day may have it too
    world_size: int | None = None
    started: str | None = None  # when the recorded process did, in UTC; the ranks of one job ran at the same time
    ranks: list[RankState] = field(default_factory=list)


def job_in(variables: dict[str, str]) -> Job | None:
    """The job of a process that is one of several ranks."""
    sizes = [int(variables[name]) for name in _WORLD_SIZES if variables.get(name, "").isdecimal()]
    if not sizes or sizes[0] < 2:
        return None
    for names in _JOB_NAMES:
        if all(name in variables for name in names):
            parts = [variables.get(name, "") for name in ("SLURM_JOB_ID", *names)]
            return Job(hashlib.sha256(ascii(parts).encode()).hexdigest()[:16], sizes[0])
    return Job(None, sizes[0])
