"""Read a kernel or gdb core without loading it: memory stays in the file."""

import os
import re
from bisect import bisect_right
from functools import cached_property
from typing import BinaryIO

from crashtriage.common.errors import UserError
from crashtriage.memory.protocols import Unreadable
from crashtriage.process.elf import format as elf
from crashtriage.process.elf.address_space import VDSO, AddressSpace, Mapping
from crashtriage.process.elf.architecture import AARCH64, X86_64
from crashtriage.process.elf.link_map import name_mappings
from crashtriage.process.elf.modules import load_address_space
from crashtriage.process.elf.originals import Locator, Originals
from crashtriage.process.elf.parser import HEADER_SIZE, ElfFile, Note, NotElf
from crashtriage.process.elf.process_state import (
    AT_PHDR,
    AT_SYSINFO_EHDR,
    PRSTATUS_HEAD,
    SIGINFO,
    ProcessState,
    SignalInfo,
    ThreadState,
    auxiliary_value,
)

LARGEST_READ = 256 << 20
_ARCHITECTURES = {"EM_X86_64": X86_64, "EM_AARCH64": AARCH64}
_OTHER_MACHINES = {
    "EM_386": "32-bit x86",
    "EM_MIPS": "MIPS",
    "EM_PPC64": "PowerPC64",
    "EM_S390": "s390",
    "EM_ARM": "32-bit Arm",
    "EM_RISCV": "RISC-V",
}
_FILE_TABLE_HEAD, _FILE_TABLE_ROW = 16, 24
# A module's address and its fingerprint: 7f3a5c000000 9d1c...
_FINGERPRINT_LINE = re.compile(rb"^([0-9a-f]+) ([0-9a-f]+)$", re.MULTILINE)


class CoreFile:
    def __init__(self, file: BinaryIO, written: float | None = None) -> None:
        """`written` is when the core was made, where `file` is only an unpacked copy."""
        self._descriptor = file.fileno()
        status = os.fstat(self._descriptor)
        self.size = status.st_size
        self._written = status.st_mtime if written is None else written
        parsed = self._parsed()
        self.architecture = _ARCHITECTURES[str(parsed.machine)]
        self.full_size = max((segment.offset + segment.file_size for segment in parsed.segments), default=0)
        self.notes = [note for note in parsed.notes() if note.owner in ("CORE", "LINUX", elf.OWN_NOTES)]
        self._loads = sorted(parsed.loads, key=lambda load: load.address)
        self._starts = [load.address for load in self._loads]
        self._auxv = self._content(elf.NT_AUXV)

    def _parsed(self) -> ElfFile:
        if self._read_file(0, len(elf.MAGIC)) != elf.MAGIC:
            raise UserError("not a core file. Give a core, or a log as text.")
        if self.size < HEADER_SIZE:
            raise UserError(f"a core truncated to {self.size} bytes, which holds nothing. Copy it again.")
        try:
            parsed = ElfFile(self._read_file)
        except NotElf as error:
            raise UserError("an ELF file whose header is damaged. Copy it again.") from error
        if not parsed.is_core:
            raise UserError("a program or library, not a core. To run a program: crashtriage run -- PROGRAM")
        if not parsed.is_supported or parsed.machine not in _ARCHITECTURES:
            name = _OTHER_MACHINES.get(str(parsed.machine), f"ELF machine {parsed.machine}")
            raise UserError(
                f"a core for the {name} architecture, and only 64-bit x86_64 and aarch64 are read. "
                "Analyse the text of gdb's `bt` from that machine."
            )
        return parsed

    def _read_file(self, offset: int, size: int) -> bytes:
        if offset >= self.size:
            return b""
        return os.pread(self._descriptor, min(size, LARGEST_READ, self.size - offset), offset)

    def read(self, address: int, size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += self._read_in_one_segment(address + len(data), size - len(data))
        return data

    def _read_in_one_segment(self, address: int, most: int) -> bytes:
        index = bisect_right(self._starts, address) - 1
        if index < 0:
            raise Unreadable
        load = self._loads[index]
        inside = address - load.address
        if inside >= load.file_size:
            raise Unreadable
        piece = self._read_file(load.offset + inside, min(most, load.file_size - inside))
        if not piece:
            raise Unreadable
        return piece

    def _note(self, wanted: int) -> Note | None:
        return next((note for note in self.notes if note.type == wanted), None)

    def _content(self, wanted: int) -> bytes:
        note = self._note(wanted)
        return note.content if note else b""

    @property
    def executable_path(self) -> str | None:
        headers = auxiliary_value(self._auxv, AT_PHDR)
        return next((mapping.path for mapping in self._mappings if mapping.start <= headers < mapping.end), None)

    def process_state(self, locate: Locator) -> ProcessState:
        threads, signal_number = self._threads()
        if not threads:
            cause = "truncated before its thread notes" if self.full_size > self.size or not self._loads else "damaged"
            raise UserError(
                f"this {self.architecture.name} core is {cause}, so it holds no crash. "
                f"Get a whole one: crashtriage doctor"
            )
        lines = _FINGERPRINT_LINE.findall(self._content(elf.NT_FINGERPRINTS))
        fingerprints = {int(base, 16): fingerprint.decode() for base, fingerprint in lines}
        space = load_address_space(self, self._mappings, Originals(locate, self._written, fingerprints))
        signal = self._signal(signal_number)
        state = ProcessState(self.architecture, threads[0].id, "", threads, signal, space, self._auxv)
        if process := self._note(elf.NT_PRPSINFO):
            state.pid = process.fields.pr_pid or state.pid
            state.name = _text(process.fields.pr_fname)
            state.arguments = _text(process.fields.pr_psargs).split()
        return state

    def _signal(self, number: int) -> SignalInfo | None:
        if not number:
            return None
        info = SignalInfo(*SIGINFO.unpack_from(self._content(elf.NT_SIGINFO).ljust(SIGINFO.size, b"\0")))
        return info if info.number == number else SignalInfo(number)

    def _threads(self) -> tuple[list[ThreadState], int]:
        """With the signal that the first one got."""
        threads: list[ThreadState] = []
        signals = []
        status_size = PRSTATUS_HEAD.size + 8 * len(self.architecture.registers)
        for _, kind, content, _ in self.notes:
            if kind == elf.NT_PRSTATUS and len(content) >= status_size:
                signal_number, thread_id = PRSTATUS_HEAD.unpack_from(content)
                signals.append(signal_number)
                threads.append(ThreadState(thread_id, self.architecture.unpack_registers(content, PRSTATUS_HEAD.size)))
            elif kind == elf.NT_ARM_TLS and threads:
                threads[-1].registers[self.architecture.thread_pointer] = int.from_bytes(content[:8], "little")
        return threads, signals[0] if signals else 0

    @cached_property
    def _mappings(self) -> list[Mapping]:
        mappings = {
            load.address: Mapping(load.address, load.address + load.memory_size, load.flags) for load in self._loads
        }
        if vdso := mappings.get(auxiliary_value(self._auxv, AT_SYSINFO_EHDR)):
            vdso.path = VDSO
        files = self._note(elf.NT_FILE)
        if files is None:
            name_mappings(AddressSpace(self, list(mappings.values()), []), self._auxv)
            return list(mappings.values())
        rows = files.fields.Elf_Nt_File_Entry
        names = files.content[_FILE_TABLE_HEAD + _FILE_TABLE_ROW * len(rows) :].split(b"\0")
        for row, name in zip(rows, names, strict=False):
            flags = mappings[row.vm_start].flags if row.vm_start in mappings else None
            offset = row.page_offset * files.fields.page_size
            mappings[row.vm_start] = Mapping.named(row.vm_start, row.vm_end, flags, offset, name)
        return list(mappings.values())


def _text(padded: bytes) -> str:
    return os.fsdecode(padded.partition(b"\0")[0])
