"""Name a core's mappings from the dynamic loader's own list of libraries.

The kernel leaves out its table of mapped files when that would be over 4 MB.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress

from crashtriage.memory import glibc
from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import Reader, attempt
from crashtriage.process.elf import format as elf
from crashtriage.process.elf.address_space import VDSO, AddressSpace
from crashtriage.process.elf.image import open_image
from crashtriage.process.elf.parser import ElfFile, NotElf
from crashtriage.process.elf.process_state import AT_EXECFN, AT_PHDR, auxiliary_value

_log = logging.getLogger(__name__)
_MOST_LIBRARIES = 10_000
_FIRST_LINK_AT = 8  # in r_debug
_LARGEST_ENVIRONMENT = 2 << 20
_DIRECTORY_VARIABLE = b"\0PWD="


def name_mappings(space: AddressSpace, auxv: bytes) -> None:
    """Fill in the path and the offset of each mapping that belongs to the program or to a library."""
    try:
        _LinkMap(space, auxv).name_all()
    except (Unreadable, NotElf):
        _log.debug("the loader's list of libraries is not whole in this core")


class _LinkMap:
    def __init__(self, space: AddressSpace, auxv: bytes) -> None:
        self._space = space
        self._auxv = auxv
        self._reader = Reader(space, space)
        self._stack_top = auxiliary_value(auxv, AT_EXECFN)
        self._directory = attempt(self._starting_directory, "/")

    def name_all(self) -> None:
        headers = self._space.mapping_at(auxiliary_value(self._auxv, AT_PHDR))
        if headers is None:
            raise Unreadable
        program = self._name(headers.start, self._program_names())
        for base, name in self._libraries(program, headers.start - program.link_address):
            mapping = self._space.mapping_at(base)
            if name and mapping and mapping.path != VDSO:
                with suppress(Unreadable, NotElf):
                    self._name(base, [name])

    def _starting_directory(self) -> str:
        stack = self._space.mapping_at(self._stack_top)
        start = max(stack.start if stack else 0, self._stack_top - _LARGEST_ENVIRONMENT)
        strings = self._reader.read(start, self._stack_top - start)
        _, found, rest = strings.rpartition(_DIRECTORY_VARIABLE)
        return os.fsdecode(rest.partition(b"\0")[0]) if found else "/"

    def _program_names(self) -> list[str]:
        """What was started, and the first argument, which is the interpreter if that was a script."""
        started = os.fsdecode(attempt(lambda: self._reader.c_string(self._stack_top), b"program"))
        arguments: list[str] = attempt(lambda: glibc.start_arguments(self._reader, self._auxv, self._stack_top), [])
        return [started, *arguments[:1]]

    def _libraries(self, program: ElfFile, bias: int) -> Iterator[tuple[int, str]]:
        dynamic = program.segment("PT_DYNAMIC")
        if dynamic is None:
            return
        r_debug = program.dynamic_value(self._reader.read(bias + dynamic.address, dynamic.file_size), "DT_DEBUG")
        link = self._reader.word((r_debug or 0) + _FIRST_LINK_AT)
        for _ in range(_MOST_LIBRARIES):
            if not link:
                return
            base, name, _dynamic, link = self._reader.words(link, 4)
            with suppress(Unreadable):
                yield base, os.fsdecode(self._reader.c_string(name))

    def _name(self, base: int, names: list[str]) -> ElfFile:
        first_page = self._reader.read(base, elf.PAGE)
        file = ElfFile(lambda offset, size: first_page[offset : offset + size])
        path = self._real_path(names, first_page)
        for load in file.loads:
            start = base - file.link_address + load.address
            address = start
            while address < start + load.file_size and (mapping := self._space.mapping_at(address)):
                mapping.path, mapping.offset = path, load.offset + mapping.start - start
                address = mapping.end
        return file

    def _real_path(self, names: list[str], first_page: bytes) -> str:
        """The loader keeps the names of links. They are followed only to a file that looks like the loaded one."""
        paths = [os.path.normpath(os.path.join(self._directory, name)) for name in names]
        for path in paths:
            image = open_image(path)
            if image and first_page.startswith(image.read(0, elf.PAGE)):
                return os.path.realpath(path)
        return paths[0]
