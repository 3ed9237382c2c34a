"""Look-ups in a symbol table.

By hand, since pyelftools takes 16 microseconds a symbol, which is 9 s for libtorch's 530,000.
"""

import mmap
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from crashtriage.process.elf.parser import Section

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ENTRY = struct.Struct("<IBxHQQ")
_VARIABLE, _FUNCTION, _INDIRECT_FUNCTION, _LOCAL = 1, 2, 10, 0
_WORTH_NUMPY = 20_000  # symbols; a plain search of fewer takes less time than importing it
_HIGHEST_ADDRESS = (1 << 64) - 1


class _Symbol(NamedTuple):
    name_at: int
    binding_and_kind: int
    section: int  # 0 for one that another file defines
    address: int
    size: int


class SymbolTable:
    def __init__(self, data: mmap.mmap | bytes, table: Section, names: Section) -> None:
        self._data = data
        self._names = names
        self._start = table.offset
        self._count = len(memoryview(data)[table.offset : table.offset + table.size]) // _ENTRY.size
        self._end = self._start + self._count * _ENTRY.size
        # An entry is three words, of which these are the last two.
        words = memoryview(data)[self._start : self._end].cast("Q") if self._count else memoryview(b"")
        self._starts, self._sizes = words[1::3], words[2::3]
        self._addresses: dict[str, int | None] = {}
        self._functions: dict[int, str | None] = {}

    def function_at(self, address: int) -> str | None:
        """The function that covers an address. A nearby one would be a wrong name in a stripped library."""
        if address not in self._functions:
            self._functions[address] = self._public_name(address)
        return self._functions[address]

    def variable_at(self, address: int) -> tuple[str, int] | None:
        """Its name, and how far into it the address is."""
        for symbol in map(self._symbol, self._covering(address)):
            if symbol.binding_and_kind % 16 == _VARIABLE:
                return self._name(symbol), address - symbol.address
        return None

    def _public_name(self, address: int) -> str | None:
        """Of a function's aliases, that is the shortest exported one."""
        aliases = []
        for symbol in map(self._symbol, self._covering(address)):
            binding, kind = divmod(symbol.binding_and_kind, 16)
            if kind in (_FUNCTION, _INDIRECT_FUNCTION):
                name = self._name(symbol)
                aliases.append((binding == _LOCAL, len(name), name))
        return min(aliases)[-1] if aliases else None

    def _covering(self, address: int) -> list[int]:
        """A stack needs too few look-ups to repay a sort."""
        if self._count < _WORTH_NUMPY:
            extents = enumerate(zip(self._starts, self._sizes, strict=True))
            return [index for index, (start, size) in extents if start <= address < start + size]
        starts, sizes = self._arrays
        # Unsigned wrap-around makes this one comparison.
        return list((starts.dtype.type(address & _HIGHEST_ADDRESS) - starts < sizes).nonzero()[0].tolist())

    @cached_property
    def _arrays(self) -> "tuple[NDArray[Any], NDArray[Any]]":
        import numpy

        return numpy.array(self._starts), numpy.array(self._sizes)

    def address_of(self, name: str) -> int | None:
        if name not in self._addresses:
            self._addresses[name] = next((symbol.address for symbol in self._named(name) if symbol.section), None)
        return self._addresses[name]

    def _named(self, name: str) -> Iterator[_Symbol]:
        names = self._names
        for position in self._occurrences(name.encode() + b"\0", names.offset, names.offset + names.size):
            name_at = (position - names.offset).to_bytes(4, "little")
            for entry in self._occurrences(name_at, self._start, self._end):
                index, inside = divmod(entry - self._start, _ENTRY.size)
                if inside == 0:
                    yield self._symbol(index)

    def _occurrences(self, needle: bytes, start: int, end: int) -> Iterator[int]:
        end = min(end, len(self._data))
        while start < end and (start := self._data.find(needle, start, end)) >= 0:
            yield start
            start += 1

    def _symbol(self, index: int) -> _Symbol:
        return _Symbol(*_ENTRY.unpack_from(self._data, self._start + index * _ENTRY.size))

    def _name(self, symbol: _Symbol) -> str:
        start = self._names.offset + symbol.name_at
        versioned = self._data[start : self._data.find(b"\0", start)]  # memcpy@@GLIBC_2.14
        return versioned.partition(b"@")[0].decode(errors="replace")
