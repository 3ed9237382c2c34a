"""A stopped process, as ptrace, gdb and a core's notes all describe it."""

import signal
import struct
from dataclasses import dataclass, field

from crashtriage.process.elf.address_space import AddressSpace, LoadedModule
from crashtriage.process.elf.architecture import Architecture

AT_PHDR, AT_EXECFN, AT_SYSINFO_EHDR = 3, 31, 33
SI_KERNEL = 0x80
SIGINFO = struct.Struct("<i4xi4xQ104x")
# The kernel's elf_prstatus up to the registers, with just the signal and the thread's id.
PRSTATUS_HEAD = struct.Struct("<12xh18xi76x")
FAULT_SIGNALS = frozenset({signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE})
CRASH_SIGNALS = FAULT_SIGNALS | {signal.SIGABRT, signal.SIGTRAP, signal.SIGSYS}


@dataclass
class SignalInfo:
    number: int
    code: int = 0
    address: int = 0

    @property
    def is_fault(self) -> bool:
        """Raised by the processor, not sent by a process."""
        return self.code > 0 and self.number in FAULT_SIGNALS


Handled = tuple[SignalInfo, dict[str, int]]  # with the registers at that moment


@dataclass
class ThreadState:
    id: int
    registers: dict[str, int]
    name: str | None = None
    inner_id: int | None = None  # in the process's own pid namespace

    @property
    def own_id(self) -> int:
        """The id that the thread knows itself by."""
        return self.inner_id or self.id


@dataclass
class ProcessState:
    architecture: Architecture
    pid: int
    name: str
    threads: list[ThreadState]  # the one that got the signal comes first
    signal: SignalInfo | None
    space: AddressSpace
    auxv: bytes
    arguments: list[str] = field(default_factory=list)
    # The first thread's last signal before this one, if a handler took it: faulthandler raises it again.
    handled: Handled | None = None

    @property
    def executable(self) -> LoadedModule | None:
        return self.space.module_at(self.auxiliary(AT_PHDR))

    def auxiliary(self, key: int) -> int:
        return auxiliary_value(self.auxv, key)


def auxiliary_value(auxv: bytes, key: int) -> int:
    return int(dict(struct.iter_unpack("<QQ", auxv[: len(auxv) // 16 * 16])).get(key, 0))


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"SIG{number}"
