"""The 64-bit little-endian ELF structures, for the cores and the stand-in executable that we write."""

import struct
from typing import NamedTuple

from crashtriage.process.elf import format as elf

ET_EXEC, ET_CORE = 2, 4
PT_LOAD, PT_NOTE = 1, 4
SHT_PROGBITS, SHT_STRTAB, SHT_NOBITS = 1, 3, 8
MOST_SEGMENTS = 0xFFFE

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
_NOTE = struct.Struct("<III")
IDENT = elf.MAGIC + b"\x02\x01\x01"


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


class SegmentHeader(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int = 0
    physical_address: int = 0
    file_size: int = 0
    memory_size: int = 0
    alignment: int = 1


class SectionHeader(NamedTuple):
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


def pack_note(kind: int, content: bytes, owner: str = "CORE") -> bytes:
    name = owner.encode() + b"\0"
    return _NOTE.pack(len(name), len(content), kind) + _padded(name) + _padded(content)


def _padded(data: bytes) -> bytes:
    return data.ljust(elf.aligned(len(data), 4), b"\0")
