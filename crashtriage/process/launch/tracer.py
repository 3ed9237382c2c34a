"""Watch a whole process tree with ptrace. gdb cannot: it hangs on forks in threaded programs.

Every signal is delivered at once, so the kernel alone decides whether it is fatal, and ends the other threads as it
always does. A dying process stops once more, with its registers and memory whole, and is read there.
"""

import os
import signal
import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field

from crashtriage.process.elf.architecture import host_architecture
from crashtriage.process.elf.process_state import CRASH_SIGNALS, FAULT_SIGNALS, ThreadState
from crashtriage.process.launch import procfs, ptrace
from crashtriage.process.launch.culprit import with_culprit_first
from crashtriage.process.launch.ranks import RankProcess, rank_process
from crashtriage.process.launch.watcher import (
    IDLE,
    Identity,
    SignalHistory,
    StoppedProcess,
    Watcher,
    was_killed,
)

_CORE_DUMPED = 0x80  # in an exit status
_HOLD_PATIENCE = 2.0  # a thread that is stuck in a driver call never stops
_BURST = 0.0003  # stops come in bursts, and polling through one costs the program less than waking up for each
_ANY_EVENT = os.WNOHANG | ptrace.WAIT_ALL

_Stops = dict[int, int]  # the wait status of each thread


@dataclass
class Tracer(Watcher):
    _processes: dict[int, Identity] = field(default_factory=dict)
    _ranks: dict[int, RankProcess] = field(default_factory=dict)
    _deferred: deque[tuple[int, int]] = field(default_factory=deque)  # stops that were seen while holding
    _held: dict[int, _Stops] = field(default_factory=dict)
    _unkillable: dict[int, int] = field(default_factory=dict)  # the faulting thread of such a held process
    _signals: dict[int, SignalHistory] = field(default_factory=lambda: defaultdict(SignalHistory))
    _settled: set[int] = field(default_factory=set)  # processes whose end needs no further report
    _child_crashes: set[tuple[int, int]] = field(default_factory=set)  # the parent and the signal
    _root_stopped: bool = False
    _is_behind: bool = False  # the last step left stops unread

    def __post_init__(self) -> None:
        ptrace.seize(self.pid)
        self._processes[self.pid] = Identity(self.pid)

    def step(self, timeout: float) -> None:
        self.relay.wait(0 if self._deferred or self._is_behind else timeout, sees_deliveries=True)
        self._is_behind = False
        deadline, quiet_from = time.monotonic() + IDLE, 0.0
        with suppress(ChildProcessError):  # nothing is left to trace
            while (now := time.monotonic()) < deadline:
                if self._next_event():
                    quiet_from = time.monotonic() + _BURST
                elif now >= quiet_from:
                    return
            self._is_behind = True

    def _next_event(self) -> bool:
        if self._deferred:
            self._event(*self._deferred.popleft())
            return True
        thread, status, usage = os.wait4(-1, _ANY_EVENT)
        if thread:
            self._event(thread, status, usage.ru_maxrss)
        return bool(thread)

    def _event(self, thread: int, status: int, peak_kilobytes: int = 0) -> None:
        event, number = status >> 16, os.WSTOPSIG(status)
        in_group_stop = event == ptrace.EVENT_STOP and number != signal.SIGTRAP
        if thread == self.pid:
            self._root_stopped = in_group_stop
        if not os.WIFSTOPPED(status):
            self._exited(thread, status, peak_kilobytes)
            return
        if in_group_stop:
            ptrace.stay_stopped(thread)
            return
        with suppress(ProcessLookupError):  # it was killed meanwhile
            if event == ptrace.EVENT_EXIT and self._hold_if_crashed(thread, status):
                return
            if event:
                self._note_process(thread, event)
            else:
                self._signalled(thread, number)
            if not event and self._hold_if_unkillable(thread, number):
                return
        ptrace.resume(thread, 0 if event else number)

    def _exited(self, thread: int, status: int, peak_kilobytes: int) -> None:
        self._signals.pop(thread, None)
        identity = self._processes.pop(thread, None)
        if identity and was_killed(status) and thread not in self._settled:
            identity.peak_kilobytes = peak_kilobytes
            self.killed.append(identity)
        self._settled.discard(thread)
        if rank := self._ranks.pop(thread, None):
            rank.end(status)
            self.report(rank)

    def _note_process(self, thread: int, event: int) -> None:
        if event == ptrace.EVENT_EXEC:
            self._signals.pop(thread, None)
            cmdline, environ = procfs.read(thread, "cmdline"), procfs.read(thread, "environ")
            self._processes[thread] = Identity(thread, cmdline, environ)
            if rank := rank_process(thread, cmdline, environ, is_the_program=thread == self.pid):
                self._ranks[thread] = rank
                self.report(rank)
        elif event in (ptrace.EVENT_FORK, ptrace.EVENT_VFORK):
            child, parent = ptrace.event_message(thread), self._processes.get(thread) or Identity(thread)
            # Its events may have come before its parent's, even its exit.
            if child not in self._processes and os.path.exists(f"/proc/{child}"):
                self._processes[child] = Identity(child, parent.cmdline, parent.environ)

    def _signalled(self, thread: int, number: int) -> None:
        if number == signal.SIGCHLD:
            return
        self.relay.delivering(number, to_program=os.path.exists(f"/proc/{self.pid}/task/{thread}"))
        if number == signal.SIGTERM and thread in self._ranks:
            self._ranks[thread].was_told_to_end = True
        if number == signal.SIGTERM and self._child_crashes:
            # A launcher is ending the survivors; how they then fall is no news.
            self._settled.add(int(procfs.status(thread).get("Tgid", thread)))
        if number in CRASH_SIGNALS:
            self._signals[thread].add(ptrace.signal_info(thread), ptrace.registers(thread, host_architecture()))

    def _hold_if_crashed(self, thread: int, status: int) -> bool:
        ending = ptrace.event_message(thread)
        number = os.WTERMSIG(ending)
        if number not in CRASH_SIGNALS:
            return False
        fields = procfs.status(thread)
        pid = int(fields.get("Tgid", thread))
        if pid in self._held:  # it came late, as after writing the kernel's core
            self._held[pid][thread] = status
            return True
        if pid in self._settled:
            self._child_crashes.add((int(fields.get("PPid", 0)), number))
            return False
        others = [other for other in procfs.threads(pid) if other != thread]
        # The others are dying too, and interrupting one would cut the kernel's core short. But seccomp may spare them.
        stops = self._hold(others, interrupt=number == signal.SIGSYS)
        survives = number == signal.SIGSYS and any(_is_spared(other, stop) for other, stop in stops.items())
        crashed = None if survives else self._describe(pid, number)
        if crashed is None or self._is_echo(crashed, int(fields.get("PPid", 0)), number):
            self._deferred += stops.items()
            return False
        self._settled.add(pid)
        self._held[pid] = {thread: status, **stops}
        self.report(crashed)
        return True

    def _hold_if_unkillable(self, thread: int, number: int) -> bool:
        """The kernel spares the first process of a pid namespace while it is traced, so it would fault for ever."""
        if number not in FAULT_SIGNALS or not ptrace.signal_info(thread).is_fault:
            return False
        fields = procfs.status(thread)
        if not fields.get("NStgid", "").endswith("\t1") or not procfs.takes_default_action(thread, number):
            return False
        pid = int(fields["Tgid"])
        self._hold([other for other in procfs.threads(pid) if other != thread])  # they stay so until they are killed
        crashed = self._describe(pid, number)
        if crashed is None:
            return False
        self._settled.add(pid)
        self._child_crashes.add((int(fields["PPid"]), number))
        self._held[pid], self._unkillable[pid] = {}, thread
        self.report(crashed)
        return True

    def _is_echo(self, crashed: StoppedProcess, parent: int, number: int) -> bool:
        """`timeout` and some shells pass on a child's fatal signal by raising it themselves."""
        self._child_crashes.add((parent, number))
        was_sent = crashed.signal is not None and crashed.signal.code <= 0
        return was_sent and len(crashed.threads) == 1 and (crashed.pid, number) in self._child_crashes

    def _describe(self, pid: int, number: int) -> StoppedProcess | None:
        threads = procfs.threads(pid)
        stopped = _registers(threads)
        busy = [thread for thread in threads if thread not in stopped and procfs.state(thread) != "Z"]
        return with_culprit_first(pid, number, stopped, busy, self._signals)

    def release(self, pid: int) -> None:
        self._deferred += self._held.pop(pid).items()
        if thread := self._unkillable.pop(pid, None):
            ptrace.detach(thread)  # it faults once more, and dies

    def _hold(self, threads: list[int], interrupt: bool = True) -> _Stops:
        """The threads stay stopped until their stops are dealt with."""
        wanted = set(threads)
        stops = {thread: status for thread, status in self._deferred if thread in wanted}
        self._deferred = deque(entry for entry in self._deferred if entry[0] not in wanted)
        waiting = wanted - stops.keys()
        if interrupt:
            waiting = set(filter(ptrace.interrupt, waiting))
        deadline = time.monotonic() + _HOLD_PATIENCE
        while waiting and time.monotonic() < deadline:
            for thread in list(waiting):
                with suppress(ChildProcessError):
                    found, status = os.waitpid(thread, _ANY_EVENT)
                    if found:
                        stops[thread] = status
                    elif self._may_yet_stop(thread):
                        continue
                waiting.remove(thread)
            time.sleep(0.0002)
        return stops

    def _may_yet_stop(self, thread: int) -> bool:
        state = procfs.state(thread)
        waits_for_the_others = state == "D" and thread in self._signals  # see `with_culprit_first`
        return state != "Z" and not waits_for_the_others

    def is_stopped(self) -> bool:
        return self._root_stopped


def _registers(threads: list[int]) -> dict[int, ThreadState]:
    """Of those that are stopped."""
    states = {}
    for thread in threads:
        with suppress(OSError):
            states[thread] = ThreadState(thread, ptrace.registers(thread, host_architecture()))
    return states


def _is_spared(thread: int, stop: int) -> bool:
    """A thread that seccomp spared may be caught in any stop, such as that of the clone which made the victim."""
    if stop >> 16 == ptrace.EVENT_STOP:
        return True
    try:
        return ptrace.event_message(thread) & ~_CORE_DUMPED not in (signal.SIGSYS, signal.SIGKILL)
    except ProcessLookupError:
        return False  # it has left that stop to die
