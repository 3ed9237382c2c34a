"""What the three ways of watching a program have in common. By itself, it only waits."""

import os
import signal
from collections.abc import Callable
from dataclasses import dataclass, field

from crashtriage.model.crash import Crash
from crashtriage.process.elf.process_state import Handled, SignalInfo, ThreadState
from crashtriage.process.launch import procfs
from crashtriage.process.launch.ranks import RankProcess
from crashtriage.process.launch.relay import Relay

IDLE = 0.03


@dataclass
class StoppedProcess:
    """A process whose threads are all stopped."""

    pid: int
    threads: list[ThreadState]
    signal: SignalInfo | None = None
    handled: Handled | None = None
    gpu_fault: Crash | None = None  # what cuda-gdb says of the kernel that it stopped in


@dataclass
class Identity:
    """Kept while a process lives, because SIGKILL leaves nothing to read."""

    pid: int
    cmdline: bytes = b""
    environ: bytes = b""
    peak_kilobytes: int = 0


@dataclass
class Paused:
    """The program was told to stop, and gdb keeps it so. Its parent cannot see that."""

    number: int


@dataclass
class GpuErrorSeen:
    """cuda-gdb sometimes kills a program at its GPU fault without stopping it. Only this warning then says why."""

    warning: str


@dataclass
class LiveEnded:
    note: str


@dataclass
class SignalHistory:
    """One thread's crash signals."""

    last: Handled | None = None
    handled: Handled | None = None  # the one before that, which a handler took

    def add(self, info: SignalInfo, registers: dict[str, int]) -> None:
        # Handlers chain by raising the signal again, and the first one has the fault address.
        keeps_fault = self.handled and self.handled[0].is_fault and self.last and not self.last[0].is_fault
        if not keeps_fault:
            self.handled = self.last
        self.last = info, registers


@dataclass
class Watcher:
    pid: int
    relay: Relay
    report: Callable[
        [StoppedProcess | Paused | GpuErrorSeen | LiveEnded | RankProcess], None
    ]  # a reported process is held until `release`
    killed: list[Identity] = field(default_factory=list)

    def step(self, timeout: float) -> None:
        """Deal with what happens within `timeout`."""
        self.relay.wait(timeout, sees_deliveries=False)

    def release(self, pid: int) -> None:
        """Let a crashed process die."""

    def is_stopped(self) -> bool:
        """Whether the program waits for SIGCONT."""
        return procfs.state(self.pid) == "T"

    def close(self) -> None:
        pass


def was_killed(status: int) -> bool:
    return os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGKILL
