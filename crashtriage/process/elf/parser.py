"""Headers, segments, sections, notes and debug links, as pyelftools parses them.

This uses its structures and not its `ELFFile`, which builds them anew for each of a process's hundreds of libraries,
parses a library's whole hash table to list its segments (17 ms for libtorch), and imports all of DWARF.
A file may be cut or damaged anywhere, so each list ends where it stops making sense.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from crashtriage.process.elf import format as elf

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile
    from elftools.elf.structs import ELFStructs

# Gives up to `size` bytes from an offset in a file.
Read = Callable[[int, int], bytes]

HEADER_SIZE = 64
_CLASS_AT, _BYTE_ORDER_AT = 4, 5
_CLASS_64, _LITTLE_ENDIAN = 2, 1
_SEGMENT_SIZE, _SECTION_SIZE, _DYNAMIC_SIZE = 56, 64, 16
_COUNT_IS_ELSEWHERE = 0xFFFF
_LONGEST_SECTION_NAME = 64
_REMEMBERED = 2048  # a library's headers are read both from memory and from its file, and again for each core


class NotElf(ValueError):
    """Not even the header can be read."""


class Segment(NamedTuple):
    type: str | int  # PT_LOAD
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int


class Section(NamedTuple):
    offset: int
    size: int
    address: int


class Note(NamedTuple):
    owner: str | None
    type: int
    content: bytes
    fields: Any  # pyelftools' reading of the content, for the types that it knows


class DebugLink(NamedTuple):
    name: bytes
    checksum: int


@cache
def _structures(little_endian: bool, wide: bool, core: bool) -> "ELFStructs":
    from elftools.construct import Struct
    from elftools.elf.structs import ELFStructs

    structures = ELFStructs(little_endian, 64 if wide else 32)
    structures.create_basic_structs()
    structures.create_advanced_structs("ET_CORE" if core else None)
    # It would read the mapped files' names a byte at a time, which takes over a second for 25,000 of them.
    structures.Elf_Nt_File = Struct("Elf_Nt_File", *structures.Elf_Nt_File.subcons[:-1])
    return structures


def _parse_errors() -> tuple[type[Exception], ...]:
    from elftools.common.exceptions import ELFError
    from elftools.construct import ConstructError

    return ELFError, ConstructError, OverflowError, UnicodeError


def _rows(row: Any, data: bytes) -> Iterator[Any]:
    table = io.BytesIO(data)
    with suppress(*_parse_errors()):
        while table.tell() < len(data):
            yield row.parse_stream(table)


@lru_cache(maxsize=_REMEMBERED)
def _header_in(structures: "ELFStructs", data: bytes) -> Any:
    return structures.Elf_Ehdr.parse(data)


def _segments_in(structures: "ELFStructs", data: bytes) -> list[Segment]:
    rows = _rows(structures.Elf_Phdr, data)
    return [Segment(row.p_type, row.p_flags, row.p_offset, row.p_vaddr, row.p_filesz, row.p_memsz) for row in rows]


_remembered_segments_in = lru_cache(maxsize=_REMEMBERED)(_segments_in)


class ElfFile:
    def __init__(self, read: Read) -> None:
        self._read = read
        start = read(0, HEADER_SIZE)
        if len(start) < HEADER_SIZE or not start.startswith(elf.MAGIC):
            raise NotElf
        little_endian, wide = start[_BYTE_ORDER_AT] == _LITTLE_ENDIAN, start[_CLASS_AT] == _CLASS_64
        try:
            self._header = _header_in(_structures(little_endian, wide, False), start)
        except _parse_errors() as error:
            raise NotElf from error
        self.is_core: bool = self._header.e_type == "ET_CORE"
        self.machine: str | int = self._header.e_machine  # EM_X86_64
        self.is_supported = little_endian and wide
        self._structures = _structures(little_endian, wide, self.is_core)

    @cached_property
    def _section_headers(self) -> list[Any]:
        table = self._read(self._header.e_shoff, self._header.e_shnum * _SECTION_SIZE)
        return list(_rows(self._structures.Elf_Shdr, table))

    @cached_property
    def segments(self) -> list[Segment]:
        count = self._header.e_phnum
        if count == _COUNT_IS_ELSEWHERE and self._section_headers:
            count = self._section_headers[0].sh_info
        table = self._read(self._header.e_phoff, count * _SEGMENT_SIZE)
        if len(table) > elf.PAGE:  # a core's, which will not come again
            return _segments_in(self._structures, table)
        return _remembered_segments_in(self._structures, table)

    @cached_property
    def loads(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.type == "PT_LOAD"]

    @cached_property
    def link_address(self) -> int:
        """Where the file's first byte was linked to lie."""
        return self.loads[0].address - self.loads[0].offset if self.loads else 0

    def segment(self, kind: str) -> Segment | None:
        return next((segment for segment in self.segments if segment.type == kind), None)

    @cached_property
    def sections(self) -> dict[str, Section]:
        """By name, less those that have no content in this file."""
        headers = self._section_headers
        if self._header.e_shstrndx >= len(headers):
            return {}
        names = headers[self._header.e_shstrndx].sh_offset
        sections = {}
        for row in headers:
            if row.sh_type != "SHT_NOBITS":
                name = self._read(names + row.sh_name, _LONGEST_SECTION_NAME).partition(b"\0")[0]
                sections[name.decode(errors="replace")] = Section(row.sh_offset, row.sh_size, row.sh_addr)
        return sections

    def content(self, section_name: str) -> bytes:
        section = self.sections.get(section_name)
        return self._read(section.offset, section.size) if section else b""

    def notes(self) -> Iterator[Note]:
        for segment in self.segments:
            if segment.type == "PT_NOTE":
                yield from self._notes_in(self._read(segment.offset, segment.file_size))

    def _notes_in(self, data: bytes) -> Iterator[Note]:
        from elftools.elf import enums, notes

        numbers = enums.ENUM_CORE_NOTE_N_TYPE if self.is_core else enums.ENUM_NOTE_N_TYPE
        source = cast("ELFFile", SimpleNamespace(structs=self._structures, stream=io.BytesIO(data), elfclass=64))
        with suppress(*_parse_errors()):
            for note in notes.iter_notes(source, 0, len(data)):
                if not note.n_name or len(note.n_descdata) < note.n_descsz:
                    return
                yield Note(note.n_name, cast(int, numbers.get(note.n_type, note.n_type)), note.n_descdata, note.n_desc)

    @cached_property
    def build_id(self) -> str | None:
        # In a separate debug file, only the section may still say where the note is.
        return _build_id_in(self.notes()) or _build_id_in(self._notes_in(self.content(".note.gnu.build-id")))

    @property
    def debug_link(self) -> DebugLink | None:
        with suppress(*_parse_errors()):
            link = self._structures.Gnu_debuglink.parse(self.content(".gnu_debuglink"))
            return DebugLink(link.filename, link.checksum)
        return None

    def dynamic_value(self, dynamic_segment: bytes, tag: str) -> int | None:
        """An entry of the dynamic segment as it is in memory, where the loader has filled some in."""
        with suppress(*_parse_errors()):
            for start in range(0, len(dynamic_segment), _DYNAMIC_SIZE):
                entry = self._structures.Elf_Dyn.parse(dynamic_segment[start : start + _DYNAMIC_SIZE])
                if entry.d_tag == tag:
                    return int(entry.d_val)
        return None


def _build_id_in(notes: Iterator[Note]) -> str | None:
    return next((note.content.hex() for note in notes if (note.owner, note.type) == ("GNU", elf.NT_GNU_BUILD_ID)), None)


def is_program(path: str) -> bool:
    """An ELF file that is not a core. Other files are told apart without importing pyelftools."""
    with suppress(OSError, NotElf), open(path, "rb", buffering=0) as file:
        return not ElfFile(lambda _, size: file.read(size)).is_core
    return False
