"""What the three ways of watching a program have in common. By itself, it only waits."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from crashtriage.model.crash import Frame
from crashtriage.process.elf.process_state import Handled, SignalInfo, ThreadState
from crashtriage.process.launch import procfs
from crashtriage.process.launch.relay import Relay

IDLE = 0.03


@dataclass
class StoppedProcess:
    """A process whose threads are all stopped."""

    pid: int
    threads: list[ThreadState]
    signal: SignalInfo | None = None
    handled: Handled | None = None
    device_fault: tuple[str, list[Frame]] | None = None  # cuda-gdb's name for it, and the kernel's frames


@dataclass
class Identity:
    """Kept while a process lives, because SIGKILL leaves nothing to read."""

    pid: int
    cmdline: bytes = b""
    environ: bytes = b""
    peak_kilobytes: int = 0


@dataclass
class Watcher:
    pid: int
    relay: Relay
    on_crash: Callable[[StoppedProcess], None]
    status: int | None = None  # as waitpid gives it
    killed: list[Identity] = field(default_factory=list)

    def step(self, timeout: float) -> bool:
        """Deal with what happens within `timeout`. False if nothing did."""
        active = self.relay.wait(timeout)
        self.reap(os.WNOHANG | os.WUNTRACED)
        return active

    def reap(self, options: int) -> None:
        pid, status, usage = os.wait4(self.pid, options)
        if pid and os.WIFSTOPPED(status):
            self.relay.follow_stop()
        elif pid:
            self.status = status
            if was_killed(status):
                self.killed.append(Identity(pid, peak_kilobytes=usage.ru_maxrss))

    def hold_tree(self) -> Iterator[StoppedProcess]:
        """Stop each process for good, the busiest first."""
        return iter(())

    def members(self) -> list[int]:
        return procfs.tree(self.pid) if self.status is None else []

    def end_tree(self) -> None:
        deadline = time.monotonic() + 10
        while (members := self.members()) and time.monotonic() < deadline:
            procfs.kill_all(members)
            with suppress(ChildProcessError):
                self.step(IDLE)

    def close(self) -> None:
        pass


def was_killed(status: int) -> bool:
    return os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGKILL


def busiest_thread_first(pid: int) -> list[int]:
    return sorted(procfs.threads(pid), key=lambda thread: not procfs.is_running(pid, thread))
