"""Write cores: the small snapshot that gdb unwinds, and the whole one that a user asks to keep."""

import os
import struct
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

from crashtriage.process.elf import format as elf
from crashtriage.process.elf.architecture import Architecture
from crashtriage.process.elf.process_state import PRPSINFO, PRSTATUS_HEAD, SIGINFO, ProcessState, ThreadState


class Region(NamedTuple):
    start: int
    end: int
    stored_size: int
    pieces: Iterable[tuple[int, bytes]]  # by address; the gaps stay holes in the file
    flags: int = elf.PF_R | elf.PF_W


def thread_notes(architecture: Architecture, threads: Iterable[ThreadState], signal_number: int = 0) -> bytes:
    notes = []
    for thread in threads:
        status = PRSTATUS_HEAD.pack(signal_number, thread.id) + architecture.pack_registers(thread.registers)
        notes.append(elf.pack_note(elf.NT_PRSTATUS, status + bytes(8)))
        if architecture.thread_pointer not in architecture.registers:
            pointer = struct.pack("<Q", thread.registers.get(architecture.thread_pointer, 0))
            notes.append(elf.pack_note(elf.NT_ARM_TLS, pointer, b"LINUX"))
    return b"".join(notes)


def process_notes(state: ProcessState) -> bytes:
    """Everything that the kernel's notes say, but for floating-point registers."""
    info = state.signal
    files = [mapping for mapping in state.space.mappings if mapping.path.startswith("/")]
    file_table = struct.pack("<QQ", len(files), elf.PAGE)
    file_table += b"".join(struct.pack("<QQQ", file.start, file.end, file.offset // elf.PAGE) for file in files)
    file_table += b"".join(os.fsencode(file.path) + b"\0" for file in files)
    command = os.fsencode(" ".join(state.arguments))[:79]
    number = info.number if info else 0
    return b"".join(
        [
            thread_notes(state.architecture, state.threads[:1], number),
            elf.pack_note(elf.NT_PRPSINFO, PRPSINFO.pack(state.pid, os.fsencode(state.name), command)),
            elf.pack_note(elf.NT_SIGINFO, SIGINFO.pack(number, info.code, info.address)) if info else b"",
            elf.pack_note(elf.NT_AUXV, state.auxv),
            elf.pack_note(elf.NT_FILE, file_table),
            thread_notes(state.architecture, state.threads[1:], number),
        ]
    )


def write_core(file: BinaryIO, architecture: Architecture, notes: bytes, regions: list[Region]) -> None:
    regions = regions[: elf.PN_XNUM - 2]
    header = elf.Header(elf.IDENT, elf.ET_CORE, architecture.elf_machine, segments_at=elf.HEADER.size)
    notes_at = elf.HEADER.size + elf.SEGMENT.size * (len(regions) + 1)
    segments = [elf.Segment(elf.PT_NOTE, 0, notes_at, 0, 0, len(notes), 0, 4)]
    offset = elf.aligned(notes_at + len(notes), elf.PAGE)
    for region in regions:
        size = region.end - region.start
        segments.append(elf.Segment(elf.PT_LOAD, region.flags, offset, region.start, 0, region.stored_size, size, 1))
        offset += region.stored_size
    file.write(elf.HEADER.pack(*header._replace(segment_count=len(segments))))
    file.write(b"".join(elf.SEGMENT.pack(*segment) for segment in segments) + notes)
    for region, segment in zip(regions, segments[1:], strict=True):
        for address, data in region.pieces:
            file.seek(segment.offset + address - region.start)
            file.write(data)
    file.truncate(offset)
