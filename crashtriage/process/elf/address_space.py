"""What a process had mapped, and which files on disk really are those libraries."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from crashtriage.common.demangle import demangle
from crashtriage.memory.protocols import Memory, Unreadable
from crashtriage.process.elf import format as elf
from crashtriage.process.elf.image import Image, open_image

VDSO = "[vdso]"
MISSING, REPLACED, UNVERIFIED = "missing", "replaced", "unverified"


@dataclass
class Mapping:
    start: int
    end: int
    flags: int | None  # None where a core does not say
    offset: int = 0
    path: str = ""


@dataclass(eq=False)
class LoadedModule:
    path: str
    base: int
    build_id: str | None = None
    image: Image | None = None  # only ever the file that the process had loaded
    problem: str | None = None

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def bias(self) -> int:
        return self.base - (self.image.link_address if self.image else 0)


# Gives the places where a mapped file may be now, each with whether the user vouches for it.
Locator = Callable[[str], Iterable[tuple[str, bool]]]


class AddressSpace:
    """The `Memory` and `Symbols` of a process or a core."""

    demangle = staticmethod(demangle)

    def __init__(self, memory: Memory, mappings: list[Mapping], locate: Locator) -> None:
        self.memory = memory
        self.mappings = sorted(mappings, key=lambda mapping: mapping.start)
        self.modules: list[LoadedModule] = []
        self._starts = [mapping.start for mapping in self.mappings]
        self._owners: dict[int, LoadedModule] = {}
        latest: dict[str, LoadedModule] = {}
        for mapping in self.mappings:
            owner = latest.get(mapping.path)
            # The segments of a small library can all start at offset 0.
            continues = owner is not None and mapping.start - owner.base < 4 << 20
            if mapping.offset == 0 and not continues and (owner := self._load(mapping, locate)):
                latest[mapping.path] = owner
                self.modules.append(owner)
            if owner:
                self._owners[mapping.start] = owner

    def _load(self, mapping: Mapping, locate: Locator) -> LoadedModule | None:
        if mapping.path == VDSO:
            return self._load_vdso(mapping)
        if not mapping.path.startswith("/") or (
            mapping.path.startswith("/dev/") and not mapping.path.startswith("/dev/shm/")
        ):
            return None
        try:
            first_page = self.memory.read(mapping.start, elf.PAGE)
        except Unreadable:
            return self._load_unverified(mapping, locate)
        if not first_page.startswith(elf.MAGIC):
            return None
        build_id = elf.read_build_id(lambda offset, size: first_page[offset : offset + size])
        module = LoadedModule(mapping.path, mapping.start, build_id, problem=MISSING)
        for path, _ in locate(mapping.path):
            if image := open_image(path):
                if image.build_id == build_id if build_id else first_page.startswith(image.read(0, elf.PAGE)):
                    return LoadedModule(mapping.path, mapping.start, image.build_id, image)
                module.problem = REPLACED
        return module

    def _load_unverified(self, mapping: Mapping, locate: Locator) -> LoadedModule | None:
        images = [(image, vouched) for path, vouched in locate(mapping.path) if (image := open_image(path))]
        for image, vouched in images:
            if vouched:
                return LoadedModule(mapping.path, mapping.start, image=image)
        if images or ".so" in os.path.basename(mapping.path):
            return LoadedModule(mapping.path, mapping.start, problem=UNVERIFIED)
        return None

    def _load_vdso(self, mapping: Mapping) -> LoadedModule | None:
        try:
            image = Image(self.memory.read(mapping.start, mapping.end - mapping.start))
        except (Unreadable, ValueError):
            return None
        return LoadedModule(VDSO, mapping.start, image.build_id, image)

    def mapping_at(self, address: int) -> Mapping | None:
        index = bisect_right(self._starts, address) - 1
        return self.mappings[index] if index >= 0 and address < self.mappings[index].end else None

    def mappings_from(self, address: int, count: int) -> list[Mapping]:
        """The mapping at or below an address, and the next ones up."""
        index = max(bisect_right(self._starts, address) - 1, 0)
        return self.mappings[index : index + count]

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
            # Cores leave out read-only file contents.
            module = self.module_at(address)
            if module and module.image and (segment := module.image.segment_at(address - module.bias)):
                inside = address - module.bias - segment.address
                data = module.image.read(segment.offset + inside, min(size, segment.file_size - inside))
                if not segment.flags & elf.PF_W and len(data) == size:
                    return data
            raise

    def address_of(self, mangled_name: str, module: str) -> int | None:
        for loaded in self.modules:
            if loaded.image and loaded.name.startswith(module):
                address = loaded.image.address_of(mangled_name)
                if address is not None:
                    return address + loaded.bias
        return None
