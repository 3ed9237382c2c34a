"""The system call that a thread sleeps in, as /proc shows it without stopping the thread."""

from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from crashtriage.process.elf.architecture import X86_64, host_architecture
from crashtriage.process.launch import procfs


class CallKind(Enum):
    READ = auto()
    WRITE = auto()
    POLL = auto()
    EVENTS = auto()
    SLEEP = auto()
    FUTEX = auto()
    WAIT = auto()
    WAIT_ID = auto()
    FLOCK = auto()
    FCNTL = auto()
    OPEN_AT = auto()
    OTHER = auto()


# The numbers on x86-64, and on AArch64.
_NUMBERS = {
    CallKind.READ: ((0, 17, 19, 43, 45, 47, 288), (63, 65, 67, 202, 207, 212, 242)),  # also accept and recv
    CallKind.WRITE: ((1, 18, 20, 42, 44, 46), (64, 66, 68, 203, 206, 211)),  # also connect and send
    CallKind.POLL: ((7, 271), (73,)),
    CallKind.EVENTS: ((23, 232, 270, 281, 441), (22, 72, 441)),  # select and epoll
    CallKind.SLEEP: ((34, 35, 128, 130, 230), (101, 115, 133, 137)),  # also pause and sigwait
    CallKind.FUTEX: ((202,), (98,)),
    CallKind.WAIT: ((61,), (260,)),
    CallKind.WAIT_ID: ((247,), (95,)),
    CallKind.FLOCK: ((73,), (32,)),
    CallKind.FCNTL: ((72,), (25,)),
    CallKind.OPEN_AT: ((257,), (56,)),
}
_RESTART = (219, 128)  # a timed wait goes on under this number once it has been paused


class SystemCall(NamedTuple):
    kind: CallKind
    arguments: tuple[int, ...]
    sp: int
    pc: int


@cache
def _kinds() -> dict[int, CallKind | None]:
    column = 0 if host_architecture() is X86_64 else 1
    kinds = {number: kind for kind, numbers in _NUMBERS.items() for number in numbers[column]}
    return {**kinds, _RESTART[column]: None}


def current_call(thread: int) -> SystemCall | None:
    """None if it is running, or gone."""
    fields = procfs.read(thread, f"task/{thread}/syscall").split()
    if len(fields) < 3:
        return None
    *arguments, sp, pc = (int(field, 16) for field in fields[1:])
    kind = _kinds().get(int(fields[0]), CallKind.OTHER)
    return SystemCall(kind or _resumed_kind(arguments), tuple(arguments), sp, pc)


def _resumed_kind(arguments: list[int]) -> CallKind:
    """Only sleeps, polls and futex waits are resumed so, and their arguments are still in the registers."""
    first, second, _, fourth = arguments[:4]
    is_clock = first < 16
    if is_clock:
        return CallKind.SLEEP
    is_futex_wait = second in (0, 9, 128, 137, 265, 393)  # plain or with a bit set, private or not, on either clock
    return CallKind.FUTEX if is_futex_wait and fourth else CallKind.POLL
