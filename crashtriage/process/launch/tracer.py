"""Watch a whole process tree with ptrace. gdb cannot: it hangs on forks in threaded programs."""

import os
import signal
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from crashtriage.process.elf.architecture import host_architecture
from crashtriage.process.elf.process_state import CRASH_SIGNALS, Handled, ThreadState
from crashtriage.process.launch import procfs, ptrace
from crashtriage.process.launch.watcher import IDLE, Identity, StoppedProcess, Watcher, busiest_thread_first, was_killed

_HOLD_PATIENCE = 2.0  # a thread that is stuck in a driver call never stops
_BURST = 0.0003  # stops come in bursts, and polling through one costs the program less than waking up for each
_ANY_EVENT = os.WNOHANG | ptrace.WAIT_ALL
_MOST_HUNG = 16


@dataclass
class Tracer(Watcher):
    _processes: dict[int, Identity] = field(default_factory=dict)
    _deferred: deque[tuple[int, int]] = field(default_factory=deque)  # stops that were seen while holding
    _handled: dict[int, Handled] = field(default_factory=dict)
    _settled: set[int] = field(default_factory=set)  # processes whose end needs no further report
    _child_crashes: set[tuple[int, int]] = field(default_factory=set)  # the parent and the signal
    _root_stopped: bool = False

    def __post_init__(self) -> None:
        ptrace.seize(self.pid)
        self._processes[self.pid] = Identity(self.pid)

    def step(self, timeout: float) -> bool:
        active = self.relay.wait(timeout)
        deadline, quiet_from = time.monotonic() + IDLE, 0.0
        while (now := time.monotonic()) < deadline or self._deferred:
            thread, status, usage = (*self._deferred.popleft(), None) if self._deferred else os.wait4(-1, _ANY_EVENT)
            if thread:
                self._event(thread, status, usage.ru_maxrss if usage else 0)
                active, quiet_from = True, time.monotonic() + _BURST
            if (thread == self.pid and self.status is not None) or (not thread and now >= quiet_from):
                break
        if self._root_stopped:
            self.relay.follow_stop()
        return active

    def _event(self, thread: int, status: int, peak_kilobytes: int) -> None:
        if not os.WIFSTOPPED(status):
            self._exited(thread, status, peak_kilobytes)
            return
        event, number = status >> 16, os.WSTOPSIG(status)
        in_group_stop = event == ptrace.EVENT_STOP and number != signal.SIGTRAP
        if thread == self.pid:
            self._root_stopped = in_group_stop
        if in_group_stop:
            ptrace.stay_stopped(thread)
            return
        try:
            with suppress(ProcessLookupError):
                if event:
                    self._note_process(thread, event)
                else:
                    self._signalled(thread, number)
        finally:
            ptrace.resume(thread, 0 if event else number)

    def _exited(self, thread: int, status: int, peak_kilobytes: int) -> None:
        self._handled.pop(thread, None)
        identity = self._processes.pop(thread, None)
        if identity and was_killed(status) and thread not in self._settled:
            identity.peak_kilobytes = peak_kilobytes
            self.killed.append(identity)
        self._settled.discard(thread)
        if thread == self.pid:
            self.status = status

    def _note_process(self, thread: int, event: int) -> None:
        if event == ptrace.EVENT_EXEC:
            self._processes[thread] = Identity(thread, procfs.read(thread, "cmdline"), procfs.read(thread, "environ"))
        elif event in (ptrace.EVENT_FORK, ptrace.EVENT_VFORK):
            child, parent = ptrace.event_message(thread), self._processes.get(thread) or Identity(thread)
            # Its events may have come before its parent's, even its exit.
            if child not in self._processes and os.path.exists(f"/proc/{child}"):
                self._processes[child] = Identity(child, parent.cmdline, parent.environ)

    def _signalled(self, thread: int, number: int) -> None:
        if number == signal.SIGCHLD:
            return
        if thread == self.pid or os.path.exists(f"/proc/{self.pid}/task/{thread}"):
            self.relay.delivered[number] = time.monotonic()
        if number == signal.SIGTERM and self._child_crashes:
            # A launcher is ending the survivors; how they then fall is no news.
            self._settled.add(int(procfs.status(thread).get("Tgid", thread)))
        if number not in CRASH_SIGNALS:
            return
        disposition = procfs.disposition(thread, number)
        if disposition == "ignored":
            return
        info, registers = ptrace.signal_info(thread), ptrace.registers(thread, host_architecture())
        if disposition == "caught":
            earlier = self._handled.get(thread)
            # Handlers chain by raising the signal again, and the first one has the fault address.
            if info.is_fault or not (earlier and earlier[0].is_fault):
                self._handled[thread] = info, registers
            return
        fields = procfs.status(thread)
        pid = int(fields.get("Tgid", thread))
        # `timeout` and some shells pass on a child's fatal signal by raising it themselves.
        echo = not info.is_fault and (pid, number) in self._child_crashes and len(procfs.threads(pid)) == 1
        self._child_crashes.add((int(fields.get("PPid", 0)), number))
        if pid not in self._settled and not echo:
            self._settled.add(pid)
            others = self._hold([other for other in procfs.threads(pid) if other != thread])
            self.on_crash(
                StoppedProcess(pid, [ThreadState(thread, registers), *others], info, self._handled.get(thread))
            )

    def _hold(self, threads: list[int]) -> list[ThreadState]:
        """Their stops are dealt with later, like any other, which also resumes them."""
        stopped = {thread for thread, _ in self._deferred}
        waiting = {thread for thread in threads if thread not in stopped and ptrace.interrupt(thread)}
        deadline = time.monotonic() + _HOLD_PATIENCE
        while waiting and time.monotonic() < deadline:
            for thread in list(waiting):
                with suppress(ChildProcessError):
                    found, status = os.waitpid(thread, _ANY_EVENT)
                    if found:
                        self._deferred.append((thread, status))
                    elif not procfs.status(thread).get("State", "Z").startswith("Z"):
                        continue
                waiting.remove(thread)
            time.sleep(0.0002)
        held = []
        for thread in threads:
            with suppress(OSError):
                held.append(ThreadState(thread, ptrace.registers(thread, host_architecture())))
        return held

    def hold_tree(self) -> Iterator[StoppedProcess]:
        busiest = sorted(self.members(), key=procfs.processor_time, reverse=True)[:_MOST_HUNG]
        held = [StoppedProcess(pid, self._hold(busiest_thread_first(pid))) for pid in busiest]
        return (process for process in held if process.threads)

    def members(self) -> list[int]:
        tracer = str(os.getpid())
        return [pid for pid in {*self._processes, *super().members()} if procfs.status(pid).get("TracerPid") == tracer]
