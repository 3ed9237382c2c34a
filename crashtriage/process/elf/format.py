"""The 64-bit little-endian ELF structures.

Read with `struct`: a process has hundreds of libraries and a core thousands of segments,
and a general ELF parser spends longer on their headers than the whole report takes.
"""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

MAGIC = b"\x7fELF"
IDENT = MAGIC + b"\x02\x01\x01"
PAGE = 4096
ET_EXEC, ET_CORE = 2, 4
PT_LOAD, PT_NOTE, PT_GNU_EH_FRAME = 1, 4, 0x6474E550
PF_X, PF_W, PF_R = 1, 2, 4
PN_XNUM = 0xFFFF
NT_PRSTATUS, NT_PRPSINFO, NT_GNU_BUILD_ID, NT_AUXV = 1, 3, 3, 6
NT_ARM_TLS, NT_SIGINFO, NT_FILE = 0x401, 0x53494749, 0x46494C45

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
_NOTE = struct.Struct("<III")

# Gives up to `size` bytes from an offset in a file.
Reader = Callable[[int, int], bytes]


class Header(NamedTuple):
    ident: bytes
    type: int
    machine: int
    version: int = 1
    entry: int = 0
    segments_at: int = 0
    sections_at: int = 0
    flags: int = 0
    size: int = HEADER.size
    segment_size: int = SEGMENT.size
    segment_count: int = 0
    section_size: int = SECTION.size
    section_count: int = 0
    names_section: int = 0


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    alignment: int


class Section(NamedTuple):
    name: int = 0
    type: int = 0
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_size: int = 0


def read_header(read: Reader) -> Header | None:
    data = read(0, HEADER.size)
    return Header(*HEADER.unpack(data)) if len(data) == HEADER.size and data.startswith(IDENT) else None


def _table(read: Reader, layout: struct.Struct, offset: int, count: int) -> Iterator[tuple[int, ...]]:
    data = read(offset, layout.size * count)
    return layout.iter_unpack(data[: len(data) - len(data) % layout.size])


def read_sections(read: Reader, header: Header) -> list[Section]:
    return [Section(*row) for row in _table(read, SECTION, header.sections_at, header.section_count)]


def read_segments(read: Reader, header: Header) -> list[Segment]:
    count = header.segment_count
    if count == PN_XNUM and (sections := read_sections(read, header)):
        count = sections[0].info
    return [Segment(*row) for row in _table(read, SEGMENT, header.segments_at, count)]


def read_notes(read: Reader, segments: list[Segment]) -> Iterator[tuple[bytes, int, bytes]]:
    """The owner, type and content of each note that is whole."""
    for segment in segments:
        if segment.type != PT_NOTE:
            continue
        data = read(segment.offset, segment.file_size)
        position = 0
        while position + _NOTE.size <= len(data):
            name_size, size, kind = _NOTE.unpack_from(data, position)
            name_at = position + _NOTE.size
            start = name_at + aligned(name_size, 4)
            if not name_size or start + size > len(data):
                break
            yield data[name_at : name_at + name_size - 1], kind, data[start : start + size]
            position = start + aligned(size, 4)


def read_build_id(read: Reader) -> str | None:
    header = read_header(read)
    notes = read_notes(read, read_segments(read, header)) if header else ()
    return next((content.hex() for owner, kind, content in notes if (owner, kind) == (b"GNU", NT_GNU_BUILD_ID)), None)


def pack_note(kind: int, content: bytes, owner: bytes = b"CORE") -> bytes:
    name = owner.ljust(aligned(len(owner) + 1, 4), b"\0")
    return _NOTE.pack(len(owner) + 1, len(content), kind) + name + content.ljust(aligned(len(content), 4), b"\0")


def aligned(size: int, alignment: int) -> int:
    return size + -size % alignment
