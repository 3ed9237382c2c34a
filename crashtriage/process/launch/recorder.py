"""Turn what happens to a watched program into crashes."""

import io
import math
import os
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from crashtriage.common.clock import timestamp
from crashtriage.common.errors import UserError
from crashtriage.diagnosis.victims import is_victim
from crashtriage.model.crash import Crash, GpuFault, Process, rank_in
from crashtriage.model.enums import Kind, Origin
from crashtriage.model.job import job_in
from crashtriage.process.capture.environment import add_this_machine, model_files
from crashtriage.process.capture.evidence import Capture
from crashtriage.process.capture.python_frames import live_threads
from crashtriage.process.cores.analysis import analyse_core
from crashtriage.process.cores.options import CoreOptions
from crashtriage.process.cores.pattern import core_pattern, find_kernel_core, where_cores_go
from crashtriage.process.debugger.unwinder import Unwinder
from crashtriage.process.elf.process_state import CRASH_SIGNALS, ProcessState, signal_name
from crashtriage.process.launch import procfs
from crashtriage.process.launch.failed_job import as_one_story, ranks_of_one_job
from crashtriage.process.launch.keep_core import keep_core
from crashtriage.process.launch.options import Launch
from crashtriage.process.launch.ranks import RankProcess
from crashtriage.process.launch.watcher import Identity, StoppedProcess
from crashtriage.runtimes.cuda.faults import add_fault
from crashtriage.text.reader import add_log, read_text

_WATCH_SECONDS, _JOB_PATIENCE = 1.0, 10.0
_MENTIONS_SIGKILL = re.compile(rb"SIGKILL|\bKilled\b|[Ss]ignal:? 9\b|(code|status)\W{1,4}(-9|137)\b")
_KILLED_STATUS = 128 + signal.SIGKILL


def _read_output(crash: Crash, output: bytes, unflushed: bytes = b"", with_stack: bool = False) -> None:
    try:
        add_log(crash, io.BytesIO(output), unflushed, with_stack)
    except Exception as error:  # the crash cannot be caught again, so nothing may cost it
        crash.notes.append(f"The program's output could not be read: {error!r}")


class Recorder:
    def __init__(
        self,
        launch: Launch,
        unwinder: Unwinder,
        origin: Callable[[], Origin] = lambda: Origin.RUN,
        ranks: dict[int, RankProcess] | None = None,
    ) -> None:
        self.crashes: list[Crash] = []
        self._launch = launch
        self._unwinder = unwinder
        self._origin = origin  # it changes if gdb gives up
        self._ranks = {} if ranks is None else ranks  # the caller keeps them up to date
        self._of_job: list[Crash] = []  # kept back until it is known which ranks fell with them
        self._settle_at = math.inf

    @property
    def has_only_victims(self) -> bool:
        return not self.crashes and all(map(is_victim, self._of_job))

    def crashed(self, held: StoppedProcess, output: bytes) -> None:
        capture = self._capture(held)
        crash = capture.crash
        if held.gpu_fault:
            add_fault(crash, held.gpu_fault)
        if self.crashes and is_victim(crash):
            return
        _read_output(crash, output, capture.unflushed)
        if job := job_in(capture.variables):
            crash.time = timestamp()
            crash.job = replace(job, started=timestamp(procfs.start_time(held.pid)))
        self._add(crash)

    def settle_job(self, is_over: bool = False) -> None:
        """A launcher ends the other ranks within moments. If they live on, the record must not wait for them."""
        if not self._of_job:
            return
        ranks = ranks_of_one_job(self._ranks.values(), self._of_job[0].job)
        if is_over or time.monotonic() >= self._settle_at:
            crashes, self._of_job = self._of_job, []
            for crash in as_one_story(crashes, ranks):
                self._hand_over(crash)

    def hung(self, list_processes: Callable[[], list[int]], read_output: Callable[[], bytes]) -> None:
        from crashtriage.process.hangs.examination import Examination

        self.settle_job(is_over=True)
        self._unwinder.close()  # or the gdb of an earlier crash would pass for one of the processes
        crash, unflushed = self._new(Kind.HANG), b""
        with Examination(self._unwinder) as examination:
            if self._launch.trace:
                examination.look(list_processes(), _WATCH_SECONDS)
            if examination.subjects:
                crash, unflushed = examination.record(), examination.unflushed_output()
            if self._launch.core:
                examination.with_recorded_process(partial(self._keep_core, crash))
        crash.origin = self._origin()
        crash.notes += [*examination.notes, f"Ended after the timeout of {self._launch.timeout:g} s."]
        output = read_output()
        if self._ranks and crash.job is None:  # they may have fallen just now, at another node's timeout
            self._failed_in_output(output)
        if self._of_job:
            self.settle_job(is_over=True)
            return
        _read_output(crash, output, unflushed)
        self._hand_over(crash)

    def failed(
        self, pid: int, status: int, started: float, killed: list[Identity], oom_kills: int, output: bytes
    ) -> None:
        """The program ended badly, and nothing was caught in the act."""
        code = os.waitstatus_to_exitcode(status)
        # Programs also kill their own helpers, so a SIGKILL counts only where something ties it to the failure.
        ended_by_kill = code in (-signal.SIGKILL, _KILLED_STATUS) or _MENTIONS_SIGKILL.search(output[-8192:])
        if killed and (oom_kills or ended_by_kill):
            self._killed(killed[0] if oom_kills else killed[-1], oom_kills, output)
        elif -code in CRASH_SIGNALS:
            self._crashed_unseen(pid, status, started, output)
        elif code > 0:
            self._failed_in_output(output)

    def _crashed_unseen(self, pid: int, status: int, started: float, output: bytes) -> None:
        crash = self._from_kernel_core(pid, started) if os.WCOREDUMP(status) else None
        crash = crash or self._new(Kind.CRASH, signal_name(os.WTERMSIG(status)), Process(pid))
        if not crash.frames:
            crash.notes.append(where_cores_go(core_pattern()))
        _read_output(crash, output, with_stack=not crash.frames)
        self._add(crash)

    def _failed_in_output(self, output: bytes) -> None:
        with suppress(UserError):  # output need not be text
            for crash in read_text(io.BytesIO(output)):
                if crash.kind != Kind.INCOMPLETE:
                    self._add(replace(crash, origin=Origin.RUN))

    def _killed(self, identity: Identity, oom_kills: int, output: bytes) -> None:
        arguments = procfs.words(identity.cmdline) or self._launch.command
        rank = rank_in(procfs.variables(identity.environ))
        crash = self._new(
            Kind.KILLED, "SIGKILL", Process(identity.pid, os.path.basename(arguments[0]), arguments, rank=rank)
        )
        peak = f"this process peaked at {identity.peak_kilobytes / 1024:,.0f} MiB"
        if oom_kills:
            crash.out_of_memory = f"the kernel counted {oom_kills} out-of-memory kill(s) during the run, and {peak}"
        else:
            crash.notes.append(f"The kernel counted no out-of-memory kill; {peak}.")
        _read_output(crash, output)
        self._add(crash)

    def _from_kernel_core(self, pid: int, started: float) -> Crash | None:
        with suppress(UserError, OSError):
            if path := find_kernel_core(pid, started - 1):
                with path.open("rb") as file:
                    crash = analyse_core(file, time.time(), CoreOptions(), self._unwinder)
                return crash if crash.process.pid == pid else None
        return None

    def _new(self, kind: Kind, signal: str | None = None, process: Process | None = None) -> Crash:
        return Crash(kind, self._origin(), signal=signal, process=process or Process())

    def _capture(self, held: StoppedProcess) -> Capture:
        with procfs.held_state(held.pid, held.threads, held.signal) as state:
            state.handled = held.handled
            crash = self._new(Kind.CRASH)
            crash.gpu = GpuFault() if held.gpu_fault else None
            capture = Capture(state, crash).run(self._unwinder, live_threads)
            process = crash.process
            process.directory = procfs.directory(held.threads[0].id) or process.directory
            crash.environment.model_files = model_files(process.arguments, process.directory or ".", time.time())
            self._keep_core(crash, state)
            return capture

    def _keep_core(self, crash: Crash, state: ProcessState) -> None:
        core, self._launch.core = self._launch.core, None  # only the first process gets it
        if core is None:
            return
        try:
            keep_core(state, core)
        except OSError as error:
            crash.notes.append(f"The core could not be written to {core}: {error.strerror}.")

    def _add(self, crash: Crash) -> None:
        if not crash.job and not self._ranks:
            self._hand_over(crash)
            return
        if not self._of_job:
            self._settle_at = time.monotonic() + _JOB_PATIENCE
        self._of_job.append(crash)

    def _hand_over(self, crash: Crash) -> None:
        if crash.origin != Origin.CORE:
            crash.id = os.urandom(8).hex()
        crash.command, crash.environment.injected = self._launch.command, self._launch.injected
        crash.environment.variables = crash.environment.variables or dict(self._launch.environment)
        crash.notes += self._launch.notes
        add_this_machine(crash.environment)
        self.crashes.append(crash)
        self._launch.on_crash(crash)
