"""Which of a process's mappings are loaded programs and libraries, and not just data."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from crashtriage.memory.protocols import Memory, Unreadable
from crashtriage.process.elf import format as elf
from crashtriage.process.elf.address_space import VDSO, AddressSpace, LoadedModule, Mapping
from crashtriage.process.elf.image import Image
from crashtriage.process.elf.originals import Originals
from crashtriage.process.elf.parser import ElfFile, NotElf

_MOST_MAPPINGS_SEARCHED = 64
_SMALL_LIBRARY = 4 << 20


def load_address_space(memory: Memory, mappings: list[Mapping], originals: Originals) -> AddressSpace:
    by_path = defaultdict(list)
    for mapping in sorted(mappings, key=lambda mapping: mapping.start):
        by_path[mapping.path].append(mapping)
    modules = [module for mapping in by_path.get(VDSO, []) if (module := _vdso(memory, mapping))]
    for path, same_file in by_path.items():
        if _may_be_library(path):
            modules += _MappedFile(memory, same_file).modules(originals)
    return AddressSpace(memory, mappings, modules)


def _may_be_library(path: str) -> bool:
    """Reading a device's memory can have effects."""
    is_device = path.startswith("/dev/") and not path.startswith("/dev/shm/")
    return path.startswith("/") and not is_device


def _vdso(memory: Memory, mapping: Mapping) -> LoadedModule | None:
    try:
        image = Image(memory.read(mapping.start, mapping.end - mapping.start))
        return LoadedModule(VDSO, mapping.start, [mapping], image.elf.build_id, image)
    except (Unreadable, NotElf):
        return None


class _MappedFile:
    """All the mappings of one path. It may be loaded once, several times, or only mapped as data."""

    def __init__(self, memory: Memory, mappings: list[Mapping]) -> None:
        self._memory = memory
        self._mappings = mappings
        self._starts = [mapping.start for mapping in mappings]
        self._path = mappings[0].path

    def modules(self, originals: Originals) -> list[LoadedModule]:
        modules: list[LoadedModule] = []
        has_first_page = False
        for index, mapping in enumerate(self._mappings):
            # The segments of a small library can all start at offset 0.
            if mapping.offset or (modules and mapping.start <= modules[-1].mappings[-1].start):
                continue
            with suppress(Unreadable, NotElf):
                first_page = self._memory.read(mapping.start, elf.PAGE)
                has_first_page = True
                if module := self._loaded_at(index):
                    originals.match(module, first_page)
                    modules.append(module)
        if has_first_page or not originals.may_be_program(self._path):
            return modules
        modules = list(self._guessed_modules())
        for module in modules:
            originals.match_unseen(module)
        return modules

    def _loaded_at(self, index: int) -> LoadedModule | None:
        file = ElfFile(lambda offset, size: self._read_file(index, offset, size))
        base = self._starts[index]
        if not file.is_supported or not self._is_laid_out(file, base - file.link_address):
            return None
        end = base - file.link_address + max(load.address + load.memory_size for load in file.loads)
        own = self._mappings[index : max(bisect_right(self._starts, end - 1), index + 1)]
        return LoadedModule(self._path, base, own, file.build_id)

    def _read_file(self, index: int, offset: int, size: int) -> bytes:
        """From memory. patchelf moves headers and notes to the end of a file, and so into another mapping."""
        for mapping in self._mappings[index : index + _MOST_MAPPINGS_SEARCHED]:
            address = mapping.start + offset - mapping.offset
            if mapping.start <= address <= mapping.end - size:
                with suppress(Unreadable):
                    return self._memory.read(address, size)
        return b""

    def _is_laid_out(self, file: ElfFile, bias: int) -> bool:
        """The loader maps each segment by itself, and code as code. A copy for reading is one plain mapping."""
        holders = {}
        for load in file.loads:
            address = bias + load.address
            mapping = self._mappings[max(bisect_right(self._starts, address) - 1, 0)]
            if not load.file_size or not mapping.start <= address < mapping.end:
                continue
            if mapping.offset + address - mapping.start != load.offset:
                return False
            if load.flags & elf.PF_X and mapping.flags is not None and not mapping.flags & elf.PF_X:
                return False
            holders[mapping.start] = mapping
        return len(holders) > 1 or any((mapping.flags or 0) & elf.PF_X for mapping in holders.values())

    def _guessed_modules(self) -> Iterator[LoadedModule]:
        """With no header to go by, a module reaches from the file's start to where that is next mapped, far off."""
        module = None
        for mapping in self._mappings:
            if mapping.offset == 0 and (module is None or mapping.start - module.base >= _SMALL_LIBRARY):
                module = LoadedModule(self._path, mapping.start)
                yield module
            if module:
                module.mappings.append(mapping)
