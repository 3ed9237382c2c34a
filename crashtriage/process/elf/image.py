"""An executable or library, mapped read-only."""

import mmap
import os
import stat
from functools import cached_property, lru_cache

from crashtriage.process.elf import format as elf
from crashtriage.process.elf.symbols import SymbolTable

DEBUG_ROOT = "/usr/lib/debug"


class Image:
    def __init__(self, data: mmap.mmap | bytes, path: str | None = None) -> None:
        self.data = data
        self.path = path
        header = elf.read_header(self.read)
        if header is None:
            raise ValueError("not a 64-bit ELF file")
        self.header = header
        self.segments = elf.read_segments(self.read, header)
        self.loads = [segment for segment in self.segments if segment.type == elf.PT_LOAD]
        if not self.loads:
            raise ValueError("nothing to load")
        self.link_address = self.loads[0].address - self.loads[0].offset
        self.build_id = elf.read_build_id(self.read)

    def read(self, offset: int, size: int) -> bytes:
        return self.data[offset : offset + size]

    def segment_at(self, address: int) -> elf.Segment | None:
        return next((load for load in self.loads if 0 <= address - load.address < load.file_size), None)

    @cached_property
    def sections(self) -> dict[bytes, elf.Section]:
        sections = elf.read_sections(self.read, self.header)
        if self.header.names_section >= len(sections):
            return {}
        names = sections[self.header.names_section].offset
        return {self.read(names + section.name, 64).partition(b"\0")[0]: section for section in sections}

    @cached_property
    def debug_image(self) -> "Image | None":
        """The file with this one's DWARF: itself, or the one that a debug package installed."""
        if b".debug_info" in self.sections:
            return self
        if not self.build_id:
            return None
        return open_image(f"{DEBUG_ROOT}/.build-id/{self.build_id[:2]}/{self.build_id[2:]}.debug")

    def _table(self, table: bytes, names: bytes) -> SymbolTable | None:
        present = table in self.sections and names in self.sections
        return SymbolTable(self.data, self.sections[table], self.sections[names]) if present else None

    @cached_property
    def _exported(self) -> SymbolTable | None:
        return self._table(b".dynsym", b".dynstr")

    @cached_property
    def _complete(self) -> SymbolTable | None:
        owner = self if b".symtab" in self.sections else self.debug_image
        return owner._table(b".symtab", b".strtab") if owner else None

    def function_at(self, address: int) -> str | None:
        table = self._complete or self._exported
        return table.function_at(address) if table else None

    def address_of(self, name: str) -> int | None:
        exported = self._exported.address_of(name) if self._exported else None
        return exported or (self._complete.address_of(name) if self._complete else None)


def open_image(path: str) -> Image | None:
    """None unless it is a readable ELF file. Cores name these paths, so devices and pipes are never opened."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return None
        return _open_once(path, status.st_ino, status.st_ctime_ns)
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=400)
def _open_once(path: str, _inode: int, _changed: int) -> Image:
    with open(path, "rb") as file:
        return Image(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path)
