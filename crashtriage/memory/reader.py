"""Typed reads: numbers, run-time type information and libstdc++'s containers. Every pointer is suspect."""

from __future__ import annotations

import struct
from contextlib import suppress
from typing import Callable, Iterable, Iterator, TypeVar

from crashtriage.memory.protocols import Memory, StackFrame, Symbols, Unreadable

T = TypeVar("T")
Item = TypeVar("Item")

UNREADABLE = "<unreadable>"
SINGLE_INHERITANCE = "__cxxabiv1::__si_class_type_info"
LONGEST_STRING = 64 << 20
LONGEST_VECTOR = 1_000_000
READ_BUDGET = 5_000_000
_LARGEST_FRAME = 64 << 10
_LOWEST_POINTER, _HIGHEST_POINTER = 0x10000, 1 << 56


def attempt(decode: Callable[[], T], otherwise: T) -> T:
    try:
        return decode()
    except Unreadable:
        return otherwise


def valid(decode: Callable[[Item], T], candidates: Iterable[Item]) -> Iterator[T]:
    """The decoded form of each candidate that passes validation."""
    for candidate in candidates:
        try:
            decoded = decode(candidate)
        except Unreadable:
            continue
        yield decoded


def first_valid(decode: Callable[[Item], T], candidates: Iterable[Item]) -> T:
    for decoded in valid(decode, candidates):
        return decoded
    raise Unreadable


def require(condition: object) -> None:
    if not condition:
        raise Unreadable


def is_pointer(word: int) -> bool:
    return _LOWEST_POINTER <= word < _HIGHEST_POINTER and word % 8 == 0


def slots(address: int, start: int, end: int) -> range:
    """The addresses at which a member may lie, when its offset differs between releases."""
    return range(address + start, address + end, 8)


class Reader:
    def __init__(self, memory: Memory, symbols: Symbols, budget: int = READ_BUDGET) -> None:
        self.symbols = symbols
        self._memory = memory
        self._budget = budget  # bounds every walk, whatever the memory holds
        self._classes: dict[int, str] = {}
        self._bases: dict[str, list[str]] = {}

    def read(self, address: int, size: int) -> bytes:
        self._budget -= 1 + max(size, 0) // 1024
        require(self._budget > 0 and address >= _LOWEST_POINTER and address + size < _HIGHEST_POINTER and size >= 0)
        return self._memory.read(address, size) if size else b""

    def unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack("<" + layout, self.read(address, struct.calcsize("<" + layout)))

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    def signed(self, address: int) -> int:
        return self.unpack("q", address)[0]

    def double(self, address: int) -> float:
        return float(self.unpack("d", address)[0])

    def words(self, address: int, count: int) -> tuple[int, ...]:
        require(0 <= count <= LONGEST_VECTOR)
        return self.unpack(f"{count}Q", address) if count else ()

    def engaged(self, address: int) -> bool:
        """The flag of an optional, or a bool."""
        flag = self.read(address, 1)[0]
        require(flag <= 1)
        return bool(flag)

    def c_string(self, address: int, limit: int = 4096) -> bytes:
        text = b""
        while len(text) < limit:
            # Never read across a page boundary that the string does not cross.
            piece, end, _ = self.read(address + len(text), 256 - (address + len(text)) % 256).partition(b"\0")
            text += piece
            if end:
                break
        return text[:limit]

    def type_name(self, type_info: int) -> str:
        mangled = self.c_string(self.word(type_info + 8), 1024).lstrip(b"*")
        require(mangled.isascii())
        name = self.symbols.demangle("_ZTS" + mangled.decode())
        require(name.startswith("typeinfo name for "))
        return name[len("typeinfo name for ") :]

    def class_of(self, address: int) -> str:
        """The dynamic type of a polymorphic object, or "". Stripped libraries keep these names too."""
        try:
            require(is_pointer(address))
            vtable = self.word(address)
            require(is_pointer(vtable))
        except Unreadable:
            return ""
        if vtable not in self._classes:
            self._classes[vtable] = attempt(lambda: self._vtable_class(vtable), "")
        return self._classes[vtable]

    def _vtable_class(self, vtable: int) -> str:
        offset_to_top, type_info = self.words(vtable - 16, 2)
        require(offset_to_top == 0 and is_pointer(type_info))
        return self.type_name(type_info)

    def is_a(self, address: int, class_name: str) -> bool:
        """Of that class, or derived from it through single inheritance."""
        own = self.class_of(address)
        if not own or own == class_name:
            return bool(own)
        if own not in self._bases:
            self._bases[own] = attempt(lambda: self._single_bases(self.word(self.word(address) - 8)), [])
        return class_name in self._bases[own]

    def _single_bases(self, type_info: int) -> list[str]:
        bases: list[str] = []
        while len(bases) < 8 and self.class_of(type_info) == SINGLE_INHERITANCE:
            type_info = self.word(type_info + 16)
            bases.append(self.type_name(type_info))
        return bases

    def checked(self, address: int, class_name: str) -> int:
        require(self.is_a(address, class_name))
        return address

    def members_of(self, target: int) -> int:
        """Past an intrusive_ptr_target's vtable and two counts, which shrank to 32 bits in torch 2.3."""
        return target + (16 if self.word(target + 8) >> 32 else 24)

    def vector(self, address: int, item_size: int = 8) -> range:
        """The addresses of a std::vector's items."""
        begin, end, capacity = self.words(address, 3)
        require(begin <= end <= capacity and (end - begin) % item_size == 0 and (capacity - begin) % item_size == 0)
        require((is_pointer(begin) or capacity == 0) and end - begin <= LONGEST_VECTOR * item_size)
        return range(begin, end, item_size)

    def pointers(self, address: int, class_name: str | None = None) -> tuple[int, ...]:
        items = self.vector(address)
        pointers = self.words(items.start, len(items))
        require(class_name is None or all(self.is_a(pointer, class_name) for pointer in pointers))
        return pointers

    def integers(self, address: int) -> list[int]:
        items = self.vector(address)
        return list(self.unpack(f"{len(items)}q", items.start)) if items else []

    def sized_string(self, address: int) -> tuple[bytes, int]:
        """A std::string of either ABI, and the size of that object."""
        return first_valid(lambda decode: decode(address), (self._modern_string, self._shared_string))

    def _modern_string(self, address: int) -> tuple[bytes, int]:
        data, length, capacity = self.words(address, 3)
        require(length < 16 if data == address + 16 else length <= capacity <= LONGEST_STRING and capacity >= 15)
        return self._characters(data, length), 32

    def _shared_string(self, address: int) -> tuple[bytes, int]:
        data = self.word(address)
        length, capacity, references = self.unpack("QQi", data - 24)
        require(length <= capacity <= LONGEST_STRING and -1 <= references < 1 << 24)
        return self._characters(data, length), 8

    def _characters(self, data: int, length: int) -> bytes:
        require(is_pointer(data))
        text = self.read(data, length + 1)
        require(text.find(b"\0") == length)
        return text[:-1]

    def string(self, address: int) -> str:
        return self.sized_string(address)[0].decode(errors="replace")

    def frame_pointers(self, frame: StackFrame) -> list[int]:
        """All that might be a pointer held by a frame: registers first, then stack slots."""
        words = list(frame.register_values())
        with suppress(Unreadable):
            start, end = frame.stack_range()
            words += self.words(start, min(end - start, _LARGEST_FRAME) // 8)
        return [word for word in dict.fromkeys(words) if is_pointer(word)]
