"""An executable or library, mapped read-only. Nothing of it is parsed until a report needs it."""

import hashlib
import logging
import mmap
import os
import stat
import zlib
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from crashtriage.process.elf import format as elf
from crashtriage.process.elf.parser import HEADER_SIZE, ElfFile, NotElf, Segment
from crashtriage.process.elf.symbols import SymbolTable

_log = logging.getLogger(__name__)
_DEBUG_FOLDER = "usr/lib/debug"
_LARGEST_MINI_DEBUG_INFO = 256 << 20
# Where names, lines and unwind rules come from.
_LENT_SECTIONS = (".symtab", ".strtab", ".dynsym", ".dynstr", ".debug_line", ".gnu_debuglink", ".eh_frame_hdr")


class Image:
    def __init__(self, data: mmap.mmap | bytes, path: str | None = None, changed: float = 0) -> None:
        self.data = data
        self.path = path
        self.changed = changed  # when the file was last written, renamed or linked
        if len(data) < HEADER_SIZE or self.read(0, len(elf.MAGIC)) != elf.MAGIC:
            raise NotElf

    def read(self, offset: int, size: int) -> bytes:
        return self.data[offset : offset + size]

    @cached_property
    def elf(self) -> ElfFile:
        return ElfFile(self.read)

    @cached_property
    def fingerprint(self) -> str:
        """What tells this build from another: its build id, or else a hash of what it lends to a report."""
        if self.elf.build_id:
            return self.elf.build_id
        digest = hashlib.sha256(self.read(0, elf.PAGE))
        for name in _LENT_SECTIONS:
            digest.update(self.elf.content(name))
        return digest.hexdigest()

    def segment_at(self, address: int) -> Segment | None:
        return next((load for load in self.elf.loads if 0 <= address - load.address < load.file_size), None)

    @property
    def dwarf_path(self) -> str | None:
        """The file with this one's lines and inlined frames."""
        for image in (self, self._separate_debug_file):
            if image and ".debug_info" in image.elf.sections:
                return image.path
        return None

    @cached_property
    def _separate_debug_file(self) -> "Image | None":
        if ".debug_info" in self.elf.sections:
            return None
        candidates = filter(None, map(open_image, self._debug_file_places()))
        return next(filter(self._is_own_debug_file, candidates), None)

    def _debug_file_places(self) -> Iterator[str]:
        """Where gdb looks. Any folder above may be the root, as under `--sysroot` or in a container."""
        if self.path is None:
            return
        folder, build_id, link = Path(self.path).parent, self.elf.build_id, self.elf.debug_link
        roots = [folder, *folder.parents]
        if build_id:
            yield from (f"{root / _DEBUG_FOLDER}/.build-id/{build_id[:2]}/{build_id[2:]}.debug" for root in roots)
        if link:
            name = os.path.basename(os.fsdecode(link.name))
            yield from (f"{folder}/{name}", f"{folder}/.debug/{name}")
            yield from (str(root / _DEBUG_FOLDER / folder.relative_to(root) / name) for root in roots)

    def _is_own_debug_file(self, other: "Image") -> bool:
        try:
            their_id, link = other.elf.build_id, self.elf.debug_link
        except NotElf:
            return False
        if other is self:
            return False
        if self.elf.build_id and their_id:
            matches = their_id == self.elf.build_id
        else:
            matches = link is not None and zlib.crc32(other.data) == link.checksum
        if not matches:
            _log.debug("%s is of another build than %s", other.path, self.path)
        return matches

    def _mini_debug_info(self) -> "Image | None":
        """Fedora and its kin keep the symbols that are not exported in a small, packed ELF file inside this one."""
        packed = self.elf.content(".gnu_debugdata")
        if not packed:
            return None
        import lzma

        try:
            inner = Image(lzma.LZMADecompressor().decompress(packed, _LARGEST_MINI_DEBUG_INFO))
            return inner if inner.elf.is_supported else None
        except (lzma.LZMAError, NotElf) as error:
            _log.debug("the MiniDebugInfo of %s is damaged: %r", self.path, error)
            return None

    def _table(self, table: str, names: str) -> SymbolTable | None:
        sections = self.elf.sections
        if table in sections and names in sections:
            return SymbolTable(self.data, sections[table], sections[names])
        return None

    @cached_property
    def _exported(self) -> SymbolTable | None:
        return self._table(".dynsym", ".dynstr")

    @cached_property
    def _internal(self) -> SymbolTable | None:
        owner = self if ".symtab" in self.elf.sections else self._separate_debug_file or self._mini_debug_info()
        return owner._table(".symtab", ".strtab") if owner else None

    def function_at(self, address: int) -> str | None:
        name = self._internal.function_at(address) if self._internal else None
        return name or (self._exported.function_at(address) if self._exported else None)

    def variable_at(self, address: int) -> tuple[str, int] | None:
        table = self._internal or self._exported
        return table.variable_at(address) if table else None

    def address_of(self, name: str) -> int | None:
        address = self._exported.address_of(name) if self._exported else None
        return address or (self._internal.address_of(name) if self._internal else None)


def open_image(path: str) -> Image | None:
    """None unless it is a readable ELF file. Cores name these paths, so devices and pipes are never opened."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return None
        return _open_once(path, status.st_ino, status.st_ctime)
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=400)
def _open_once(path: str, _inode: int, changed: float) -> Image:
    with open(path, "rb") as file:
        return Image(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path, changed)
