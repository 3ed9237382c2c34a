"""Write cores: the small snapshot that gdb unwinds, and the whole one that a user asks to keep."""

import os
import struct
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

from crashtriage.process.elf import format as elf
from crashtriage.process.elf import writer
from crashtriage.process.elf.address_space import DELETED, AddressSpace
from crashtriage.process.elf.architecture import Architecture
from crashtriage.process.elf.process_state import PRSTATUS_HEAD, SIGINFO, ProcessState, ThreadState
from crashtriage.process.elf.writer import SegmentHeader, pack_note

# The kernel's elf_prpsinfo, with just the pid, the name and the command.
_PRPSINFO = struct.Struct("<24xi12x16s80s")
_LONGEST_COMMAND = 79


class Region(NamedTuple):
    start: int
    end: int
    stored_size: int
    pieces: Iterable[tuple[int, bytes]]  # by address; the gaps stay holes in the file
    flags: int = elf.PF_R | elf.PF_W


def thread_notes(architecture: Architecture, threads: Iterable[ThreadState], signal_number: int = 0) -> bytes:
    notes = []
    for thread in threads:
        status = PRSTATUS_HEAD.pack(signal_number, thread.own_id) + architecture.pack_registers(thread.registers)
        notes.append(pack_note(elf.NT_PRSTATUS, status + bytes(8)))
        if architecture.thread_pointer not in architecture.registers:
            pointer = struct.pack("<Q", thread.registers.get(architecture.thread_pointer, 0))
            notes.append(pack_note(elf.NT_ARM_TLS, pointer, "LINUX"))
    return b"".join(notes)


def process_notes(state: ProcessState) -> bytes:
    """Everything that the kernel's notes say, but for floating-point registers; and the files' fingerprints."""
    info = state.signal
    number = info.number if info else 0
    command = os.fsencode(" ".join(state.arguments))[:_LONGEST_COMMAND]
    pid = next((thread.own_id for thread in state.threads if thread.id == state.pid), state.pid)
    notes = [
        thread_notes(state.architecture, state.threads[:1], number),
        pack_note(elf.NT_PRPSINFO, _PRPSINFO.pack(pid, os.fsencode(state.name), command)),
        pack_note(elf.NT_SIGINFO, SIGINFO.pack(number, info.code, info.address)) if info else b"",
        pack_note(elf.NT_AUXV, state.auxv),
        pack_note(elf.NT_FILE, _file_table(state.space)),
        thread_notes(state.architecture, state.threads[1:], number),
        pack_note(elf.NT_FINGERPRINTS, _fingerprints(state.space), elf.OWN_NOTES),
    ]
    return b"".join(notes)


def _file_table(space: AddressSpace) -> bytes:
    files = [mapping for mapping in space.mappings if mapping.path.startswith("/")]
    ranges = [struct.pack("<QQQ", file.start, file.end, file.offset // elf.PAGE) for file in files]
    names = [os.fsencode(file.path) + (DELETED if file.deleted else b"") + b"\0" for file in files]
    return b"".join([struct.pack("<QQ", len(files), elf.PAGE), *ranges, *names])


def _fingerprints(space: AddressSpace) -> bytes:
    """A line for each module: its address, and its fingerprint."""
    known = [(module.base, module.build_id or module.image.fingerprint) for module in space.modules if module.image]
    return "".join(f"{base:x} {fingerprint}\n" for base, fingerprint in known).encode()


def write_core(file: BinaryIO, architecture: Architecture, notes: bytes, regions: list[Region]) -> None:
    regions = regions[: writer.MOST_SEGMENTS - 1]
    count = len(regions) + 1
    notes_at = writer.HEADER.size + writer.SEGMENT.size * count
    segments = [SegmentHeader(writer.PT_NOTE, 0, notes_at, file_size=len(notes), alignment=4)]
    offset = elf.aligned(notes_at + len(notes), elf.PAGE)
    for region in regions:
        sizes = {"file_size": region.stored_size, "memory_size": region.end - region.start}
        segments.append(SegmentHeader(writer.PT_LOAD, region.flags, offset, region.start, **sizes))
        offset += region.stored_size
    header = writer.Header(
        writer.IDENT, writer.ET_CORE, architecture.elf_machine, segments_at=writer.HEADER.size, segment_count=count
    )
    file.write(writer.HEADER.pack(*header))
    file.write(b"".join(writer.SEGMENT.pack(*segment) for segment in segments) + notes)
    for region, segment in zip(regions, segments[1:], strict=True):
        for address, data in region.pieces:
            file.seek(segment.offset + address - region.start)
            file.write(data)
    file.truncate(offset)
