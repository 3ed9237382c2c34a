"""Look-ups in a symbol table. libtorch has half a million symbols, which gdb takes seconds to read."""

import mmap
from functools import cached_property
from typing import TYPE_CHECKING, Any

from crashtriage.process.elf.format import Section

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ENTRY = [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("value", "<u8"), ("size", "<u8")]
_ENTRY_SIZE = 24
_FUNCTION, _INDIRECT_FUNCTION, _LOCAL = 2, 10, 0


class SymbolTable:
    def __init__(self, data: mmap.mmap | bytes, table: Section, names: Section) -> None:
        import numpy

        self._data = data
        self._names = names
        content = memoryview(data)[table.offset : table.offset + table.size]
        self._entries = numpy.frombuffer(content, numpy.dtype(_ENTRY), len(content) // _ENTRY_SIZE)
        self._addresses: dict[str, int | None] = {}
        self._functions: dict[int, str | None] = {}

    @cached_property
    def _extents(self) -> "tuple[NDArray[Any], NDArray[Any]]":
        return self._entries["value"].copy(), self._entries["size"].copy()

    def function_at(self, address: int) -> str | None:
        """The function that covers an address. A nearby one would be a wrong name in a stripped library."""
        if address not in self._functions:
            starts, sizes = self._extents
            # Unsigned wrap-around makes this one comparison; a stack needs too few look-ups to repay a sort.
            covering = self._entries[(starts.dtype.type(address) - starts < sizes).nonzero()[0]].tolist()
            functions = [row for row in covering if row[1] & 0xF in (_FUNCTION, _INDIRECT_FUNCTION)]
            # Of aliases, the public name is the shortest exported one.
            names = [(row[1] >> 4 == _LOCAL, len(name := self._name(row[0])), name) for row in functions]
            self._functions[address] = min(names)[2] if names else None
        return self._functions[address]

    def address_of(self, name: str) -> int | None:
        if name not in self._addresses:
            self._addresses[name] = self._search(name.encode() + b"\0")
        return self._addresses[name]

    def _search(self, needle: bytes) -> int | None:
        start, end = self._names.offset, self._names.offset + self._names.size
        position = self._data.find(needle, start, end)
        while position >= 0:
            for entry in self._entries[self._entries["name"] == position - start]:
                if entry["section"]:
                    return int(entry["value"])
            position = self._data.find(needle, position + 1, end)
        return None

    def _name(self, index: int) -> str:
        start = self._names.offset + index
        return self._data[start : self._data.find(b"\0", start)].partition(b"@")[0].decode(errors="replace")
