"""The ranks that a program started on this node, and how each ended."""

import os
import signal
import time
from dataclasses import dataclass, field

from crashtriage.model.crash import rank_in
from crashtriage.model.job import Job, job_in
from crashtriage.process.launch import procfs

_RANK_NAMES = (b"RANK=", b"SLURM_PROCID=")


@dataclass
class RankProcess:
    pid: int
    rank: int
    job: Job
    arguments: list[str]
    started: float = field(default_factory=time.time)
    ended: float | None = None
    code: int | None = None  # as `os.waitstatus_to_exitcode` gives it
    was_told_to_end: bool = False

    def end(self, status: int) -> None:
        self.ended, self.code = time.time(), os.waitstatus_to_exitcode(status)
        self.was_told_to_end |= self.code == -signal.SIGTERM


def rank_process(pid: int, cmdline: bytes, environ: bytes, is_the_program: bool) -> RankProcess | None:
    """For a process that has just been started. What a rank itself starts has its variables, but is no rank."""
    place = _place(environ)
    if place is None:
        return None
    if not is_the_program and place == _place(procfs.read(int(procfs.status(pid).get("PPid", 0)), "environ")):
        return None
    return RankProcess(pid, *place, procfs.words(cmdline))


def _place(environ: bytes) -> tuple[int, Job] | None:
    if not any(name in environ for name in _RANK_NAMES):
        return None
    variables = procfs.variables(environ)
    rank, job = rank_in(variables), job_in(variables)
    return (rank, job) if job and rank is not None else None
