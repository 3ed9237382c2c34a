"""CPython's objects, from 3.10 to 3.14. No code runs, so a property or `__getattr__` gives nothing."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypeVar

from crashtriage.memory.cpython import header_size
from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import LONGEST_STRING, LONGEST_VECTOR, Reader, is_pointer, require

T = TypeVar("T")

# Every offset is from the end of the object's header, which is longer in a free-threaded build.
_LENGTH, _TUPLE_ITEMS, _LIST_ITEMS, _BYTES_DATA, _STRING_STATE, _DIGITS, _DICTIONARY_KEYS = 0, 8, 8, 16, 16, 8, 16
_TYPE_NAME, _TYPE_SIZE, _TYPE_FLAGS, _TYPE_MEMBERS, _TYPE_BASE, _TYPE_DICTIONARY_OFFSET = 8, 16, 152, 224, 240, 272
_MEMBER_SIZE, _OBJECT_MEMBERS = 40, (6, 16)  # of a PyMemberDef; its types T_OBJECT and T_OBJECT_EX
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
_MOST_BASES, _MOST_MEMBERS, _MOST_SEARCHED = 32, 200, 10_000
_OLDEST, _NEWEST = 10, 14


class Flag(IntEnum):
    """Of `tp_flags`. From INT on, they hold for subclasses too."""

    INLINE_VALUES = 1 << 2
    MANAGED_DICTIONARY = 1 << 4
    INT = 1 << 24
    LIST = 1 << 25
    TUPLE = 1 << 26
    BYTES = 1 << 27
    STR = 1 << 28
    DICT = 1 << 29


class Member(NamedTuple):
    offset: int  # from the start of the object
    is_object: bool


class PythonType(NamedTuple):
    address: int
    names: list[str]  # its own, then those of its bases
    flags: int
    size: int
    members: dict[str, Member]  # attributes that lie in the object itself: those of C types, and `__slots__`


class Heap:
    """The objects of one interpreter."""

    def __init__(self, reader: Reader, module: str) -> None:
        self.reader = reader
        self.module = module
        self.header = header_size(reader, module)
        self.minor = self._minor_version()
        require(_OLDEST <= self.minor <= _NEWEST)
        self.is_free_threaded = self.header > 16
        self._types: dict[int, PythonType] = {}
        self._object_types: dict[int, PythonType] = {}
        self._keys: dict[int, str | None] = {}

    def _minor_version(self) -> int:
        if address := self.reader.symbols.address_of("Py_Version", self.module):
            return self.reader.read(address, 4)[2]
        require(self.reader.symbols.address_of("PyObject_GetAIter", self.module))  # new in 3.10
        return 10

    def at(self, address: int) -> PyObject:
        require(is_pointer(address))
        return PyObject(self, address)

    def field(self, address: int, offset: int) -> int:
        return self.reader.word(address + self.header + offset)

    def type_of(self, address: int) -> PythonType:
        if address not in self._object_types:
            type_address = self.field(address, -8)
            if type_address not in self._types:
                self._types[type_address] = self._read_type(type_address)
            self._object_types[address] = self._types[type_address]
        return self._object_types[address]

    def _read_type(self, address: int) -> PythonType:
        names: list[str] = []
        members: dict[str, Member] = {}
        base = address
        while base and len(names) < _MOST_BASES:
            names.append(self.reader.c_string(self.field(base, _TYPE_NAME), 256).decode(errors="replace"))
            members = {**self._members(self.field(base, _TYPE_MEMBERS)), **members}
            base = self.field(base, _TYPE_BASE)
        require(names[-1:] == ["object"])
        return PythonType(address, names, self.field(address, _TYPE_FLAGS), self.field(address, _TYPE_SIZE), members)

    def _members(self, table: int) -> dict[str, Member]:
        members: dict[str, Member] = {}
        for entry in range(table, table + _MOST_MEMBERS * _MEMBER_SIZE, _MEMBER_SIZE):
            if not table or not self.reader.word(entry):
                break
            name, kind, offset = self.reader.unpack("Qi4xq", entry)
            members[self.reader.c_string(name, 256).decode(errors="replace")] = Member(offset, kind in _OBJECT_MEMBERS)
        return members

    def key_text(self, address: int) -> str | None:
        """For keys and other strings that many objects share, so that each is read once."""
        if address not in self._keys:
            key = self.at(address)
            self._keys[address] = key.text() if key.has(Flag.STR) else None
        return self._keys[address]

    def table(self, keys: int, separate_values: int = 0) -> Table:
        """From a PyDictKeysObject. Instances of one class share their keys, and each has its own values."""
        if self.minor == 10:
            size, _, _, count = self.reader.words(keys + 8, 4)
            index_width = next((width for width in (1, 2) if size < 1 << 8 * width), 4)
            entries, width = keys + 40 + size * index_width, 3
        else:
            index_bytes_log, has_only_strings, count = self.reader.unpack("9xBB13xQ", keys)
            entries, width = keys + 32 + (1 << index_bytes_log), 2 if has_only_strings else 3
        words = self.reader.words(entries, count * width)
        values = words[width - 1 :: width]
        if separate_values:
            values = self.reader.words(separate_values + (8 if self.minor >= 13 else 0), count)
        return Table(self, words[width - 2 :: width], values)


@dataclass
class Table:
    """A dictionary's entries as addresses, in the order of insertion. A deleted one has the value 0."""

    heap: Heap
    keys: tuple[int, ...] = ()
    values: tuple[int, ...] = ()

    def get(self, name: str) -> PyObject | None:
        for key, value in zip(self.keys[:_MOST_SEARCHED], self.values):
            if value and self.heap.key_text(key) == name:
                return self.heap.at(value)
        return None

    def __getitem__(self, name: str) -> PyObject:
        return present(self.get(name))

    def by_identity(self, key: PyObject) -> PyObject | None:
        value = self.values[self.keys.index(key.address)] if key.address in self.keys else 0
        return self.heap.at(value) if value else None

    def items(self, most: int) -> list[tuple[PyObject, PyObject]]:
        found: list[tuple[PyObject, PyObject]] = []
        for key, value in zip(self.keys, self.values):
            if len(found) == most:
                break
            if value:
                found.append((self.heap.at(key), self.heap.at(value)))
        return found


@dataclass(frozen=True)
class PyObject:
    """Each method raises `Unreadable` unless the object is of the type that it reads."""

    heap: Heap
    address: int

    def field(self, offset: int) -> int:
        return self.heap.field(self.address, offset)

    @property
    def body(self) -> int:
        """The address that follows the header."""
        return self.address + self.heap.header

    @property
    def type(self) -> PythonType:
        return self.heap.type_of(self.address)

    @property
    def type_name(self) -> str:
        """A class written in Python has no module in its name."""
        return self.type.names[0]

    def is_a(self, class_name: str) -> bool:
        return class_name in self.type.names

    def has(self, flags: int) -> bool:
        return bool(self.type.flags & flags)

    def text(self) -> str:
        require(self.has(Flag.STR))
        heap = self.heap
        length, state = self.field(_LENGTH), self.field(_STRING_STATE)
        state >>= 8 if heap.is_free_threaded and heap.minor >= 14 else 2  # past `interned`
        width, is_compact, is_ascii = state & 7, state & 8, state & 16
        require(width in _ENCODINGS and length * width <= LONGEST_STRING)
        ascii_data, wide_data = (24, 40) if heap.minor >= 12 else (32, 56)
        data = self.body + (ascii_data if is_ascii else wide_data)
        if not is_compact:
            data = self.field(wide_data)
        characters = heap.reader.read(data, (length + 1) * width)
        require(not any(characters[-width:]))
        return characters[:-width].decode(_ENCODINGS[width], errors="replace")

    def content(self) -> bytes:
        require(self.has(Flag.BYTES) and self.field(_LENGTH) <= LONGEST_STRING)
        return self.heap.reader.read(self.body + _BYTES_DATA, self.field(_LENGTH))

    def integer(self) -> int:
        require(self.has(Flag.INT))
        size = self.heap.reader.signed(self.body)
        count, is_negative = (size >> 3, size & 3 == 2) if self.heap.minor >= 12 else (abs(size), size < 0)
        require(0 <= count <= 8)
        digits = self.heap.reader.unpack(f"{count}I", self.body + _DIGITS)
        magnitude = sum(digit << 30 * index for index, digit in enumerate(digits))
        return -magnitude if is_negative else magnitude

    @property
    def is_sequence(self) -> bool:
        return self.has(Flag.LIST | Flag.TUPLE)

    def addresses(self) -> tuple[int, ...]:
        """Of the items of a list or a tuple."""
        return self.heap.reader.words(self._first_item(), self.length())

    def length(self) -> int:
        length = self.field(_LENGTH)
        require(self.has(Flag.LIST | Flag.TUPLE | Flag.DICT) and length <= LONGEST_VECTOR)
        return length

    def items(self, most: int) -> list[PyObject]:
        return [self.heap.at(item) for item in self.heap.reader.words(self._first_item(), min(self.length(), most))]

    def item(self, index: int) -> PyObject:
        require(0 <= index < self.length())
        return self.heap.at(self.heap.reader.word(self._first_item() + 8 * index))

    def _first_item(self) -> int:
        if self.has(Flag.LIST):
            return self.field(_LIST_ITEMS)
        require(self.has(Flag.TUPLE))
        return self.body + _TUPLE_ITEMS + (8 if self.heap.minor >= 14 else 0)  # 3.14 caches the hash

    def table(self) -> Table:
        require(self.has(Flag.DICT))
        return self.heap.table(*self.heap.reader.words(self.body + _DICTIONARY_KEYS, 2))

    def get(self, name: str) -> PyObject | None:
        """An attribute of this instance. One that is absent and one that is None both give None."""
        member = self.type.members.get(name)
        if member and member.is_object:
            address = self.heap.reader.word(self.address + member.offset)
            found = self.heap.at(address) if address else None
        else:
            found = self.attributes().get(name)
        return None if found is None or found.type_name == "NoneType" else found

    def __getitem__(self, name: str) -> PyObject:
        return present(self.get(name))

    def number_member(self, name: str, layout: str) -> int:
        """A member of a C type that is no object. `layout` is as for `struct`."""
        require(name in self.type.members)
        data = self.heap.reader.read(self.address + self.type.members[name].offset, struct.calcsize(layout))
        return int(struct.unpack(layout, data)[0])

    def attributes(self) -> Table:
        """What `vars` would give."""
        heap = self.heap
        if heap.minor > 10 and self.has(Flag.MANAGED_DICTIONARY):
            return self._managed_attributes()
        offset = heap.reader.signed(self.type.address + heap.header + _TYPE_DICTIONARY_OFFSET)
        dictionary = heap.reader.word(self.address + offset) if offset > 0 else 0
        return heap.at(dictionary).table() if dictionary else Table(heap)

    def _managed_attributes(self) -> Table:
        """From 3.11, the dictionary's pointer lies before the object, and there is often only an array of values."""
        heap = self.heap
        dictionary = heap.reader.word(self.address - (8 if heap.is_free_threaded else 24))
        if is_pointer(dictionary):
            return heap.at(dictionary).table()
        if heap.minor == 11:
            values = heap.reader.word(self.address - 32)
        elif heap.minor == 12:
            values = dictionary + 1 if dictionary else 0  # one word holds either, and an odd one means values
        else:
            values = self.address + self.type.size if self.has(Flag.INLINE_VALUES) else 0
        if not values:
            return Table(heap)
        return heap.table(heap.field(self.type.address, 856 if heap.minor == 11 else 864), values)  # ht_cached_keys


def present(found: T | None) -> T:
    if found is None:
        raise Unreadable
    return found
