"""The fields of C++ protocol buffer messages."""

from __future__ import annotations

from crashtriage.memory.reader import Reader

_TAG_BITS = 3  # of the pointer; they say who owns the string


def string_address(reader: Reader, field: int) -> int:
    return reader.word(field) & ~_TAG_BITS


def string_field(reader: Reader, field: int) -> str:
    return reader.string(string_address(reader, field))
