"""What a process had mapped, and the libraries in it."""

import os
from bisect import bisect_right
from copy import copy
from dataclasses import dataclass, field

from crashtriage.common.demangle import demangle
from crashtriage.memory.protocols import Memory, Unreadable
from crashtriage.model.enums import Word
from crashtriage.process.elf import format as elf
from crashtriage.process.elf.image import Image

VDSO = "[vdso]"
DELETED = b" (deleted)"


class Problem(Word):
    """Why no file lends a module its symbols."""

    MISSING = "missing"
    REPLACED = "replaced"
    UNVERIFIED = "unverified"


@dataclass
class Mapping:
    start: int
    end: int
    flags: int | None  # None where a core does not say
    offset: int = 0
    path: str = ""
    deleted: bool = False  # whatever is at `path` now is another file

    @classmethod
    def named(cls, start: int, end: int, flags: int | None, offset: int, name: bytes) -> "Mapping":
        """With the name as /proc/PID/maps and cores spell it."""
        path = os.fsdecode(name.removesuffix(DELETED).replace(b"\\012", b"\n"))
        return cls(start, end, flags, offset, path, name.endswith(DELETED))

    @property
    def is_writable(self) -> bool:
        return bool((self.flags or 0) & elf.PF_W)


@dataclass(eq=False)
class LoadedModule:
    path: str
    base: int
    mappings: list[Mapping] = field(default_factory=list)
    build_id: str | None = None
    image: Image | None = None  # only ever the file that the process had loaded
    problem: Problem | None = None

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def bias(self) -> int:
        """From an address in the file's own tables to that in the process."""
        return self.base - (self.image.elf.link_address if self.image else 0)


class AddressSpace:
    """The `Memory` and `Symbols` of a process or a core."""

    demangle = staticmethod(demangle)

    def __init__(self, memory: Memory, mappings: list[Mapping], modules: list[LoadedModule]) -> None:
        self.memory = memory
        self.mappings = sorted(mappings, key=lambda mapping: mapping.start)
        self.modules = sorted(modules, key=lambda module: module.base)
        self._starts = [mapping.start for mapping in self.mappings]
        self._owners = {mapping.start: module for module in modules for mapping in module.mappings}

    def with_memory(self, memory: Memory) -> "AddressSpace":
        other = copy(self)
        other.memory = memory
        return other

    def mapping_at(self, address: int) -> Mapping | None:
        index = bisect_right(self._starts, address) - 1
        return self.mappings[index] if index >= 0 and address < self.mappings[index].end else None

    def stack_mapping(self, stack_pointer: int) -> Mapping | None:
        """The stack that a pointer is in, or has overflowed: the first writable mapping at or just above it."""
        index = max(bisect_right(self._starts, stack_pointer) - 1, 0)
        nearby = self.mappings[index : index + 3]
        return next((mapping for mapping in nearby if mapping.is_writable and stack_pointer < mapping.end), None)

    def module_at(self, address: int) -> LoadedModule | None:
        mapping = self.mapping_at(address)
        return self._owners.get(mapping.start) if mapping else None

    def is_code(self, address: int) -> bool:
        mapping = self.mapping_at(address)
        if mapping is None:
            return False
        if mapping.flags is not None:
            return bool(mapping.flags & elf.PF_X)
        module = self._owners.get(mapping.start)
        if module is None or module.image is None:
            return module is not None
        segment = module.image.segment_at(address - module.bias)
        return bool(segment and segment.flags & elf.PF_X)

    def read(self, address: int, size: int) -> bytes:
        try:
            return self.memory.read(address, size)
        except Unreadable:
            return self._read_from_file(address, size)

    def _read_from_file(self, address: int, size: int) -> bytes:
        """Cores leave out read-only file contents."""
        module = self.module_at(address)
        if module is None or module.image is None:
            raise Unreadable
        segment = module.image.segment_at(address - module.bias)
        if segment is None or segment.flags & elf.PF_W:
            raise Unreadable
        inside = address - module.bias - segment.address
        data = module.image.read(segment.offset + inside, min(size, segment.file_size - inside))
        if len(data) != size:
            raise Unreadable
        return data

    def address_of(self, mangled_name: str, module: str) -> int | None:
        files = [loaded for loaded in self.modules if loaded.path != VDSO]
        is_static = len(files) == 1  # such a program holds all its libraries itself
        for loaded in files:
            if loaded.image and (is_static or loaded.name.startswith(module)):
                address = loaded.image.address_of(mangled_name)
                if address is not None:
                    return address + loaded.bias
        return None
