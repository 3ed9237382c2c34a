"""Look at a running process tree, and then make one record of where it stands."""

import logging
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from crashtriage.memory.python_threads import thread_name
from crashtriage.model.crash import Crash, Thread
from crashtriage.model.hang import LOCKS, Awaited, Hang, HangKind, Wait
from crashtriage.model.job import Job
from crashtriage.process.capture.environment import model_files
from crashtriage.process.debugger.unwinder import Unwinder
from crashtriage.process.elf.process_state import ProcessState
from crashtriage.process.hangs.activity import watch
from crashtriage.process.hangs.chains import Chain, Chains
from crashtriage.process.hangs.places import add_place
from crashtriage.process.hangs.progress import sign_of_progress
from crashtriage.process.hangs.ranks import job_of
from crashtriage.process.hangs.steps import Step
from crashtriage.process.hangs.subjects import Subject, sample_running_threads
from crashtriage.process.launch import procfs

_log = logging.getLogger(__name__)
MOST_PROCESSES = 32


class Examination(ExitStack):
    def __init__(self, unwinder: Unwinder) -> None:
        super().__init__()
        self.subjects: list[Subject] = []
        self._unwinder = unwinder
        self.notes: list[str] = []
        self._seconds = 0.0
        self._recorded: Step | None = None

    def look(self, pids: list[int], seconds: float) -> None:
        """Parents come before their children."""
        started = time.monotonic()
        chosen = sorted(pids, key=lambda pid: pid != pids[0] and procfs.state(pid) != "R")[:MOST_PROCESSES]
        if len(pids) > len(chosen):
            self.notes.append(f"Only {len(chosen)} of the {len(pids)} processes were examined.")
        for pid in filter(chosen.__contains__, pids):
            with self._part(f"Process {pid} could not be examined"), suppress(ProcessLookupError, FileNotFoundError):
                self.subjects.append(Subject(pid, self, self._unwinder))
        if not self.subjects:
            return
        with self._part("The processes could not be sampled"):
            activity = watch([subject.pid for subject in self.subjects], seconds)
            for subject in self.subjects:
                subject.look_again(activity)
            sample_running_threads(self.subjects)
            self._seconds = time.monotonic() - started

    @contextmanager
    def _part(self, failure: str) -> Iterator[None]:
        """A process that changes while it is read can hold anything, and that must not cost the record."""
        try:
            yield
        except Exception as error:
            _log.debug(failure, exc_info=True)
            self.notes.append(f"{failure}: {str(error).strip()[:200] or type(error).__name__}.")

    def record(self) -> Crash:
        """Of the thread that holds the others up."""
        root = next((subject for subject in self.subjects if not subject.has_ended), self.subjects[0])
        own, hang, job = Step(root, root.threads[0], Wait()), None, None
        if self._seconds:
            with self._part("The kind of hang could not be told"):
                own, hang, job = self._explained(root)
        self._recorded = own
        crash = own.subject.capture(own.thread).crash
        crash = replace(crash, hang=hang, job=job, other_threads=[*crash.other_threads, *self._threads_beside(own)])
        crash.environment.model_files = model_files(crash.process.arguments, own.subject.directory or ".", time.time())
        return crash

    def _explained(self, root: Subject) -> tuple[Step, Hang, Job | None]:
        chains = Chains(self.subjects)
        job, odd_chain = job_of(self.subjects, chains) or (None, None)
        if deadlock := chains.deadlock():
            return deadlock[0], self._hang(deadlock[0], deadlock, is_deadlock=True), job
        chain = odd_chain or chains.follow(chains.main(root))
        return chain[-1], self._hang(chain[-1], chain, is_deadlock=False), job

    def unflushed_output(self) -> bytes:
        return b"".join(subject.capture(subject.threads[0]).unflushed for subject in self.subjects)

    def with_recorded_process(self, use: Callable[[ProcessState], None]) -> None:
        """This stops it for good, so that all its memory fits its registers."""
        if own := self._recorded:
            with suppress(ProcessLookupError, FileNotFoundError):
                os.kill(own.subject.pid, signal.SIGSTOP)
                use(own.subject.whole_picture().with_first(own.thread))

    def _hang(self, own: Step, chain: Chain, is_deadlock: bool) -> Hang:
        subject = own.subject
        progress = None if is_deadlock else sign_of_progress(own)
        kind = HangKind.WAITING
        if is_deadlock:
            kind = HangKind.DEADLOCK
        elif progress:
            kind = HangKind.PROGRESS
        elif own.wait.awaited is None and subject.activity(own.thread).computes:
            kind = HangKind.BUSY
        samples = len(subject.samples.get(own.thread, ())) or subject.activity(own.thread).looks
        pause = max(other.longest_pause for other in self.subjects)
        waits = _waits(chain, is_deadlock)
        return Hang(
            kind, samples, round(self._seconds, 1), round(subject.processors, 2), waits, progress, round(pause, 4)
        )

    def _threads_beside(self, own: Step) -> list[Thread]:
        others = [subject for subject in self.subjects if subject is not own.subject]
        return [replace(other.stack(thread), pid=other.pid) for other in others for thread in other.threads]


def _waits(chain: Chain, is_cycle: bool) -> list[Wait]:
    waits = list(map(_wait, chain))
    for index, wait in enumerate(waits):
        before = waits[index - 1]
        is_held_here = (index or is_cycle) and before.holder in (wait.thread_id, wait.pid)
        if is_held_here and before.awaited in (*LOCKS, Awaited.FILE_LOCK):
            wait.holds = before.wants or f"a {before.awaited}"
        elif is_held_here and before.awaited is Awaited.GIL:
            wait.holds = "the GIL"
    return waits


def _wait(step: Step) -> Wait:
    subject = step.subject
    wait = replace(step.wait, pid=subject.pid, process=subject.picture.state.name, thread_id=step.thread)
    name = subject.stack(step.thread).name
    wait.thread_name = thread_name(subject.picture.calls[step.thread]) or (name if name != wait.process else None)
    if step.processes:
        wait.holder = next((pid for pid in step.processes if pid != subject.pid), subject.pid)
        wait.holder_name = procfs.name(wait.holder) or None
    add_place(wait, subject.capture(step.thread).crash)
    return wait
