"""Run a program to its end under a watcher."""

import importlib
import os
import signal
import time
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING

from crashtriage.process.launch import procfs, ptrace
from crashtriage.process.launch.child import Child
from crashtriage.process.launch.options import TIMED_OUT, Launch, Outcome
from crashtriage.process.launch.output import Output
from crashtriage.process.launch.relay import Relay
from crashtriage.process.launch.tracer import Tracer
from crashtriage.process.launch.watcher import IDLE, StoppedProcess, Watcher

if TYPE_CHECKING:
    from crashtriage.process.debugger.unwinder import Unwinder
    from crashtriage.process.launch.recorder import Recorder

# Imported one at a time on a processor that the program leaves idle, so that neither it nor a report waits for them.
_NEEDED_AT_A_CRASH = (
    *(
        "numpy",
        "pystack.engine",
        "pygdbmi.gdbmiparser",
        "crashtriage.process.capture.evidence",
        "crashtriage.text.reader",
    ),
    "crashtriage.process.launch.recorder",
)
_PRELOAD_AFTER = 0.15
_OUTPUT_PATIENCE = 2.0


def run_program(launch: Launch) -> Outcome:
    with ExitStack() as cleanup:
        return _Supervisor(launch, cleanup).run()


class _Supervisor:
    def __init__(self, launch: Launch, cleanup: ExitStack) -> None:
        self._launch, self._cleanup = launch, cleanup
        self._relay = cleanup.enter_context(closing(Relay()))
        self._output = cleanup.enter_context(closing(Output(passed_on=not launch.trial)))
        streams = dict(self._output.program_ends)
        if launch.trial:
            streams[0] = os.open(os.devnull, os.O_RDONLY)
            cleanup.callback(os.close, streams[0])
        self._child = Child(
            launch.command, procfs.own_environment() | launch.injected, streams, self._relay.original_mask
        )
        self._output.close_program_ends()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it came ignored, the exit status would be lost
        self._relay.program, self._relay.resize = self._child.pid, self._output.copy_window_size
        self._caught = False

    @cached_property
    def _unwinder(self) -> "Unwinder":
        from crashtriage.process.debugger.unwinder import Unwinder

        return self._cleanup.enter_context(closing(Unwinder()))

    @cached_property
    def _recorder(self) -> "Recorder":
        from crashtriage.process.launch.recorder import Recorder

        return Recorder(self._launch, self._unwinder)

    def run(self) -> Outcome:
        watcher = self._cleanup.enter_context(closing(self._watcher()))
        started, oom_kills = time.time(), procfs.out_of_memory_kills()
        self._child.release()
        status = self._wait(watcher)
        if status is None:
            self._recorder.hung(watcher.hold_tree(), self._output.flush(timeout=_OUTPUT_PATIENCE))
            watcher.end_tree()
            return Outcome(TIMED_OUT, self._recorder.crashes, self._relay.interrupted)
        killed = list(watcher.killed)
        if self._launch.trial:
            watcher.end_tree()
        self._relay.close()
        oom_kills = procfs.out_of_memory_kills() - oom_kills if killed else 0
        unexplained = bool(status or oom_kills) and not self._caught and not self._relay.interrupted
        output = self._output.flush(wanted=unexplained)
        if unexplained:
            self._recorder.failed(watcher.pid, status, started, killed, oom_kills, output)
        code = os.waitstatus_to_exitcode(status)
        crashes = self._recorder.crashes if unexplained or self._caught else []
        return Outcome(128 - code if code < 0 else code, crashes, self._relay.interrupted)

    def _watcher(self) -> Watcher:
        arguments = self._child.pid, self._relay, self._on_crash
        if self._launch.live:
            from crashtriage.process.debugger.mi import GdbFailure
            from crashtriage.process.launch.live import LiveWatcher

            try:
                return LiveWatcher(*arguments, offer_prompt=self._launch.prompt, notes=self._launch.notes)
            except GdbFailure as failure:
                self._launch.notes.append(f"--live is off: {failure}")
        if self._launch.trace:
            try:
                return Tracer(*arguments)
            except OSError as error:
                self._launch.notes.append(ptrace.refusal_advice(error.strerror or ""))
        return Watcher(*arguments)

    def _wait(self, watcher: Watcher) -> int | None:
        started, timeout = time.monotonic(), self._launch.timeout
        modules = [*_NEEDED_AT_A_CRASH, *self._launch.preload]
        while watcher.status is None:
            elapsed = time.monotonic() - started
            if timeout is not None and elapsed >= timeout:
                break
            if not watcher.step(IDLE) and modules and elapsed > _PRELOAD_AFTER and procfs.has_idle_processor():
                importlib.import_module(modules.pop(0))
        return watcher.status

    def _on_crash(self, held: StoppedProcess) -> None:
        self._unwinder.start()
        try:
            self._recorder.crashed(held, self._output.flush(timeout=_OUTPUT_PATIENCE))
            self._caught = True
        except OSError as error:  # killed while held, or its memory is closed to us
            self._launch.notes.append(f"The crashed process could not be read: {error.strerror}.")
