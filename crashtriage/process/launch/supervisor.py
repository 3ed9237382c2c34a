"""Run a program to its end, and record what goes wrong in it.

The supervisor is the program's parent. It has two more children: the pump copies the output, and the monitor traces.
"""

import math
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING

from crashtriage.model.crash import Crash
from crashtriage.model.enums import Origin
from crashtriage.process.launch import ptrace, signals
from crashtriage.process.launch.child import Child
from crashtriage.process.launch.monitor import Monitor
from crashtriage.process.launch.options import TIMED_OUT, Launch, Outcome
from crashtriage.process.launch.orphans import Orphans
from crashtriage.process.launch.out_of_memory import out_of_memory_kills
from crashtriage.process.launch.output import Output
from crashtriage.process.launch.preload import Preloader
from crashtriage.process.launch.ranks import RankProcess
from crashtriage.process.launch.watcher import (
    IDLE,
    GpuErrorSeen,
    Identity,
    LiveEnded,
    Paused,
    StoppedProcess,
    was_killed,
)
from crashtriage.rules.folders import runtime_module_names

if TYPE_CHECKING:
    from crashtriage.process.debugger.unwinder import Unwinder
    from crashtriage.process.launch.recorder import Recorder

_NEEDED_AT_A_CRASH = (
    "numpy",
    "elftools.elf.structs",
    "pystack.engine",
    "pygdbmi.gdbmiparser",
    "crashtriage.process.capture.evidence",
    "crashtriage.text.reader",
    "crashtriage.process.launch.recorder",
    *runtime_module_names("decoder"),
    *runtime_module_names("lines"),
)
_OUTPUT_PATIENCE = 2.0
_FAILED = 1 << 8  # the wait status of an exit with 1


def run_program(launch: Launch) -> Outcome:
    """Safe on any thread. The caller's signal handlers and other children are left as they are."""
    if threading.active_count() == 1 and (launch.stand_in or launch.trial):
        return supervise(launch)
    from crashtriage.process.launch.separate import supervise_separately

    return supervise_separately(launch)


def supervise(launch: Launch, is_abandoned: Callable[[], bool] = lambda: False) -> Outcome:
    """Only for a process's one thread, since it forks and takes signals."""
    with ExitStack() as cleanup:
        return _Supervisor(launch, cleanup, is_abandoned).run()


class _Supervisor:
    def __init__(self, launch: Launch, cleanup: ExitStack, is_abandoned: Callable[[], bool]) -> None:
        self._launch, self._cleanup, self._is_abandoned = launch, cleanup, is_abandoned
        self._origin = Origin.LIVE if launch.live else Origin.RUN
        self._caught = False
        self._ranks: dict[int, RankProcess] = {}
        self._was_ended_at_gpu_fault = False
        self._gpu_warning = ""
        self._peak_kilobytes = 0
        self._deadline = math.inf
        self._signals = signals.Catcher(signals.ENDING if launch.trial else signals.CATCHABLE)
        cleanup.callback(self._signals.close)
        self._output = cleanup.enter_context(closing(Output(passed_on=not launch.trial)))
        self._child = Child(launch, self._output.program_ends, self._signals.original_mask)
        self._output.close_program_ends()
        if signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN:  # the exit status would be lost
            cleanup.callback(signal.signal, signal.SIGCHLD, signal.signal(signal.SIGCHLD, signal.SIG_DFL))
        self._monitor = cleanup.enter_context(closing(Monitor(launch, self._child.pid, self._output.terminals)))
        self._signals.own_processes.add(self._monitor.pid)
        launch.notes += self._monitor.notes
        # Orphans are adopted to be ended, or to be read: Yama lets us read only our descendants.
        adopt = launch.trial or launch.timeout is not None or (launch.trace and ptrace.yama_scope() == 1)
        self._orphans = cleanup.enter_context(closing(Orphans(adopt)))

    @cached_property
    def _unwinder(self) -> "Unwinder":
        from crashtriage.process.debugger.unwinder import Unwinder

        return self._cleanup.enter_context(closing(Unwinder()))

    @cached_property
    def _recorder(self) -> "Recorder":
        from crashtriage.process.launch.recorder import Recorder

        return Recorder(self._launch, self._unwinder, lambda: self._origin, self._ranks)

    def run(self) -> Outcome:
        started, oom_kills = time.time(), out_of_memory_kills()
        self._child.release()
        status = self._wait()
        if status is None:
            return self._end_early()
        killed = self._monitor.finish()
        self._take_reports()
        self._monitor.close()
        if self._launch.trial:
            self._orphans.end()
        self._signals.close()
        last_words = b""
        if was_killed(status) and self._gpu_warning:
            status, killed, last_words = _FAILED, [], f"\n{self._gpu_warning}".encode()
        if was_killed(status) and not killed:
            killed = [Identity(self._child.pid, peak_kilobytes=self._peak_kilobytes)]
        oom_kills = out_of_memory_kills() - oom_kills if killed else 0
        is_explained = self._caught and not self._recorder.has_only_victims
        unexplained = bool(status or oom_kills) and not is_explained and not self._signals.interrupted
        output = self._output.flush(wanted=unexplained)
        if self._output.write_error:
            self._launch.notes.append(f"The program's output could not be written: {self._output.write_error}.")
        if unexplained:
            self._recorder.failed(self._child.pid, status, started, killed, oom_kills, output + last_words)
        if unexplained or self._caught:
            self._recorder.settle_job(is_over=True)
        outcome = self._outcome(status, self._recorder.crashes if unexplained or self._caught else [])
        outcome.output = output
        return outcome

    def _outcome(self, status: int, crashes: list[Crash]) -> Outcome:
        code = os.waitstatus_to_exitcode(status)
        if self._was_ended_at_gpu_fault:
            code = 1  # as a program that gets the error ends; our own SIGKILL would look like a lack of memory
        if code < 0:
            return Outcome(128 - code, crashes, self._signals.interrupted, -code)
        if code == 0 and self._output.write_error:
            code = 1  # the program was told that its write had worked
        return Outcome(code, crashes, self._signals.interrupted)

    def _wait(self) -> int | None:
        """The program's wait status, or None if it has to be ended."""
        if self._launch.timeout is not None:
            self._deadline = time.monotonic() + self._launch.timeout
        preloader = Preloader([*_NEEDED_AT_A_CRASH, *self._launch.preload])
        while (status := self._poll_program()) is None:
            if time.monotonic() >= self._deadline or self._is_abandoned():
                return None
            preloader.take_a_turn()
            for received in self._signals.wait(IDLE, self._monitor.channel):
                self._monitor.relay(received)
            self._take_reports()
            self._orphans.reap()
            if self._caught:
                self._recorder.settle_job()
        return status

    def _poll_program(self) -> int | None:
        pid, status, usage = os.wait4(self._child.pid, os.WNOHANG | os.WUNTRACED)
        if not pid:
            return None
        if os.WIFSTOPPED(status):
            self._stop_too(os.WSTOPSIG(status))
            return None
        self._peak_kilobytes = usage.ru_maxrss
        return status

    def _take_reports(self) -> None:
        for report in self._monitor.reports():
            match report:
                case StoppedProcess():
                    self._record_crash(report)
                case RankProcess():
                    self._ranks[report.pid] = report
                case Paused(number):
                    self._stop_too(number)
                case GpuErrorSeen(warning):
                    self._gpu_warning = self._gpu_warning or warning
                case LiveEnded(note):
                    self._origin = Origin.RUN
                    self._launch.notes.append(note)

    def _stop_too(self, number: int) -> None:
        """Or the shell would never get its prompt back."""
        if self._launch.trial:
            return
        self._output.flush(wanted=False, timeout=_OUTPUT_PATIENCE)
        with self._monitor.waking_us(self._deadline):
            signals.take_default_action(number)

    def _record_crash(self, held: StoppedProcess) -> None:
        self._unwinder.start()
        self._was_ended_at_gpu_fault |= held.gpu_fault is not None
        try:
            self._recorder.crashed(held, self._output.flush(timeout=_OUTPUT_PATIENCE))
            self._caught = True
        except OSError as error:  # killed while held, or its memory is closed to us
            self._launch.notes.append(f"The crashed process could not be read: {error.strerror}.")
        finally:
            self._monitor.release(held)

    def _end_early(self) -> Outcome:
        self._monitor.finish()
        self._take_reports()
        self._monitor.close()  # a process can have only one tracer
        self._orphans.include(self._child.pid)
        try:
            if not self._is_abandoned():
                self._recorder.hung(self._orphans.members, lambda: self._output.flush(timeout=_OUTPUT_PATIENCE))
        finally:
            self._orphans.end()
        return Outcome(TIMED_OUT, self._recorder.crashes, self._signals.interrupted)
