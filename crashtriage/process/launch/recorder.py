"""Turn what happens to a watched program into crashes."""

import io
import os
import re
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from crashtriage.common.errors import UserError
from crashtriage.model.crash import Crash, GpuFault, Process, Thread, rank_in
from crashtriage.model.enums import Kind, Origin
from crashtriage.process.capture.environment import add_this_machine, model_files
from crashtriage.process.capture.evidence import Capture
from crashtriage.process.capture.python_frames import live_threads
from crashtriage.process.cores.analysis import analyse_core
from crashtriage.process.cores.options import CoreOptions
from crashtriage.process.cores.pattern import core_pattern, find_kernel_core, where_cores_go
from crashtriage.process.debugger.unwinder import Unwinder
from crashtriage.process.elf.process_state import CRASH_SIGNALS, signal_name
from crashtriage.process.launch import procfs
from crashtriage.process.launch.keep_core import keep_core
from crashtriage.process.launch.options import Launch
from crashtriage.process.launch.watcher import Identity, StoppedProcess
from crashtriage.runtimes.cuda.faults import add_fault
from crashtriage.text.reader import add_log, read_text

_PEER_IS_GONE = re.compile(r"Connection (closed|reset) by (remote )?peer|remote process exited|Broken pipe")
_MENTIONS_SIGKILL = re.compile(rb"SIGKILL|\bKilled\b|[Ss]ignal:? 9\b|(code|status)\W{1,4}(-9|137)\b")
_KILLED_STATUS = 128 + signal.SIGKILL


def _read_output(crash: Crash, output: bytes, unflushed: bytes = b"", with_stack: bool = False) -> None:
    try:
        add_log(crash, io.BytesIO(output), unflushed, with_stack)
    except Exception as error:  # the crash cannot be caught again, so nothing may cost it
        crash.notes.append(f"The program's output could not be read: {error!r}")


class Recorder:
    def __init__(self, launch: Launch, unwinder: Unwinder, origin: Callable[[], Origin] = lambda: Origin.RUN) -> None:
        self.crashes: list[Crash] = []
        self._launch = launch
        self._unwinder = unwinder
        self._origin = origin  # it changes if gdb gives up

    def crashed(self, held: StoppedProcess, output: bytes) -> None:
        capture = self._capture(held, Kind.CRASH)
        crash = capture.crash
        if held.gpu_fault:
            add_fault(crash, held.gpu_fault)
        if self.crashes and crash.exception and _PEER_IS_GONE.search(crash.exception.message or ""):
            return  # a rank that fell because the first one did
        _read_output(crash, output, capture.unflushed)
        self._add(crash)

    def hung(self, tree: Iterable[StoppedProcess], output: bytes) -> None:
        captures = []
        for held in tree:
            with suppress(OSError):  # it has just exited
                captures.append(self._capture(held, Kind.HANG))
        crash, *others = [capture.crash for capture in captures] or [self._new(Kind.HANG)]
        for other in others:
            first = Thread(other.thread_id, other.thread_name, other.frames, other.python_frames)
            crash.other_threads += [replace(thread, pid=other.process.pid) for thread in (first, *other.other_threads)]
        crash.notes.append(f"Ended after the timeout of {self._launch.timeout:g} s.")
        _read_output(crash, output, b"".join(capture.unflushed for capture in captures))
        self._add(crash)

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

    def _capture(self, held: StoppedProcess, kind: Kind) -> Capture:
        with procfs.held_state(held.pid, held.threads, held.signal) as state:
            state.handled = held.handled
            crash = self._new(kind)
            crash.gpu = GpuFault() if held.gpu_fault else None
            capture = Capture(state, crash).run(self._unwinder, live_threads)
            process = capture.crash.process
            with suppress(OSError):
                process.directory = os.readlink(f"/proc/{held.threads[0].id}/cwd")
            capture.crash.environment.model_files = model_files(
                process.arguments, process.directory or ".", time.time()
            )
            if self._launch.core:  # only the first process gets it
                core, self._launch.core = self._launch.core, None
                try:
                    keep_core(state, core)
                except OSError as error:
                    capture.crash.notes.append(f"The core could not be written to {core}: {error.strerror}.")
            return capture

    def _add(self, crash: Crash) -> None:
        if crash.origin != Origin.CORE:
            crash.id = os.urandom(8).hex()
        crash.command, crash.environment.injected = self._launch.command, self._launch.injected
        crash.environment.variables = crash.environment.variables or dict(self._launch.environment)
        crash.notes += self._launch.notes
        add_this_machine(crash.environment)
        self.crashes.append(crash)
        self._launch.on_crash(crash)
