"""Read a kernel or gdb core without loading it: memory stays in the file."""

import os
import struct
from bisect import bisect_right
from typing import BinaryIO

from crashtriage.common.errors import UserError
from crashtriage.memory.protocols import Unreadable
from crashtriage.process.elf import format as elf
from crashtriage.process.elf.address_space import VDSO, AddressSpace, Locator, Mapping
from crashtriage.process.elf.architecture import BY_MACHINE
from crashtriage.process.elf.process_state import (
    AT_SYSINFO_EHDR,
    PRPSINFO,
    PRSTATUS_HEAD,
    SIGINFO,
    ProcessState,
    SignalInfo,
    ThreadState,
    auxiliary_value,
)

LARGEST_READ = 256 << 20
_OTHER_MACHINES = {3: "32-bit x86", 8: "MIPS", 21: "PowerPC64", 22: "s390", 40: "32-bit Arm", 243: "RISC-V"}


class CoreFile:
    def __init__(self, file: BinaryIO) -> None:
        self._descriptor = file.fileno()
        self.size = os.fstat(self._descriptor).st_size
        header = self._checked_header()
        self.architecture = BY_MACHINE[header.machine]
        segments = elf.read_segments(self._read_file, header)
        self.full_size = max((segment.offset + segment.file_size for segment in segments), default=0)
        self.notes = [note[1:] for note in elf.read_notes(self._read_file, segments) if note[0] in (b"CORE", b"LINUX")]
        self._loads = sorted((row for row in segments if row.type == elf.PT_LOAD), key=lambda row: row.address)
        self._starts = [load.address for load in self._loads]

    def _checked_header(self) -> elf.Header:
        start = self._read_file(0, elf.HEADER.size)
        if not start.startswith(elf.MAGIC):
            raise UserError("not a core file. Give a core, or a log as text.")
        if len(start) < elf.HEADER.size:
            raise UserError(f"a core truncated to {self.size} bytes, which holds nothing. Copy it again.")
        kind, machine = struct.unpack_from(">HH" if start[5] == 2 else "<HH", start, 16)
        if kind != elf.ET_CORE:
            raise UserError("a program or library, not a core. To run a program: crashtriage run -- PROGRAM")
        header = elf.read_header(self._read_file)
        if header is None or machine not in BY_MACHINE:
            name = _OTHER_MACHINES.get(machine, f"ELF machine {machine}")
            raise UserError(
                f"a core for the {name} architecture, and only 64-bit x86_64 and aarch64 are read. "
                "Analyse the text of gdb's `bt` from that machine."
            )
        return header

    def _read_file(self, offset: int, size: int) -> bytes:
        if offset >= self.size:
            return b""
        return os.pread(self._descriptor, min(size, LARGEST_READ, self.size - offset), offset)

    def read(self, address: int, size: int) -> bytes:
        data = b""
        while len(data) < size:
            position = address + len(data)
            index = bisect_right(self._starts, position) - 1
            load = self._loads[index] if index >= 0 else None
            left = load.address + load.file_size - position if load else 0
            if load is None or left <= 0:
                raise Unreadable
            piece = self._read_file(load.offset + position - load.address, min(size - len(data), left))
            if not piece:
                raise Unreadable
            data += piece
        return data

    def _note(self, wanted: int, least_size: int = 0) -> bytes:
        return next((content for kind, content in self.notes if kind == wanted and len(content) >= least_size), b"")

    def process_state(self, locate: Locator) -> ProcessState:
        threads, signal_number = self._threads()
        if not threads:
            cause = "truncated before its thread notes" if self.full_size > self.size or not self._loads else "damaged"
            raise UserError(
                f"this {self.architecture.name} core is {cause}, so it holds no crash. "
                f"Get a whole one: crashtriage doctor"
            )
        pid, name, arguments = PRPSINFO.unpack_from(self._note(elf.NT_PRPSINFO, PRPSINFO.size) or bytes(PRPSINFO.size))
        info = SignalInfo(*SIGINFO.unpack_from(self._note(elf.NT_SIGINFO, SIGINFO.size) or bytes(SIGINFO.size)))
        auxv = self._note(elf.NT_AUXV)
        return ProcessState(
            architecture=self.architecture,
            pid=pid or threads[0].id,
            name=os.fsdecode(name.partition(b"\0")[0]),
            threads=threads,
            signal=(info if info.number == signal_number else SignalInfo(signal_number)) if signal_number else None,
            space=AddressSpace(self, self._mappings(auxiliary_value(auxv, AT_SYSINFO_EHDR)), locate),
            auxv=auxv,
            arguments=os.fsdecode(arguments.partition(b"\0")[0]).split(),
        )

    def _threads(self) -> tuple[list[ThreadState], int]:
        threads: list[ThreadState] = []
        first_signal = 0
        for kind, content in self.notes:
            if kind == elf.NT_PRSTATUS and len(content) >= PRSTATUS_HEAD.size + 8 * len(self.architecture.registers):
                signal_number, thread_id = PRSTATUS_HEAD.unpack_from(content)
                first_signal = first_signal if threads else signal_number
                threads.append(ThreadState(thread_id, self.architecture.unpack_registers(content, PRSTATUS_HEAD.size)))
            elif kind == elf.NT_ARM_TLS and threads:
                threads[-1].registers[self.architecture.thread_pointer] = int.from_bytes(content[:8], "little")
        return threads, first_signal

    def _mappings(self, vdso: int) -> list[Mapping]:
        mappings = {
            load.address: Mapping(load.address, load.address + load.memory_size, load.flags) for load in self._loads
        }
        if vdso in mappings:
            mappings[vdso].path = VDSO
        files = self._note(elf.NT_FILE, 16)
        count, page_size = struct.unpack_from("<QQ", files or bytes(16))
        names_at = 16 + 24 * count
        if names_at <= len(files):
            ranges = struct.iter_unpack("<QQQ", files[16:names_at])
            for (start, end, page), name in zip(ranges, files[names_at:].split(b"\0"), strict=False):
                flags = mappings[start].flags if start in mappings else None
                mappings[start] = Mapping(start, end, flags, page * page_size, mapped_path(name))
        return list(mappings.values())


def mapped_path(name: bytes) -> str:
    """A path as /proc/PID/maps and cores made from it spell it."""
    return os.fsdecode(name.removesuffix(b" (deleted)").replace(b"\\012", b"\n"))
