"""Look-ups in a symbol table.

By hand, since pyelftools takes 16 microseconds a symbol, which is 9 s for libtorch's 530,000.
"""

import mmap
from functools import cached_property
from typing import TYPE_CHECKING, Any

from crashtriage.process.elf.parser import Section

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
            self._functions[address] = self._public_name(address)
        return self._functions[address]

    def _public_name(self, address: int) -> str | None:
        """Of a function's aliases, that is the shortest exported one."""
        starts, sizes = self._extents
        # Unsigned wrap-around makes this one comparison; a stack needs too few look-ups to repay a sort.
        covering = (starts.dtype.type(address % (1 << 64)) - starts < sizes).nonzero()[0]
        aliases = []
        for name_index, info, *_ in self._entries[covering].tolist():
            binding, kind = divmod(info, 16)
            if kind in (_FUNCTION, _INDIRECT_FUNCTION):
                name = self._name(name_index)
                aliases.append((binding == _LOCAL, len(name), name))
        return min(aliases)[-1] if aliases else None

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
