"""What CPython holds at a crash besides frames: its version, and `print` output that it never flushed."""

from __future__ import annotations

from typing import Iterator

from crashtriage.memory.glibc import LARGEST_BUFFER
from crashtriage.memory.reader import Reader, attempt, first_valid, is_pointer, require, valid

# Offsets from the end of an object's header.
_LENGTH, _AFTER_LENGTH, _BYTES_DATA = 0, 8, 16  # after the length come a list's items, or a type's name
_ASCII_DATA = (24, 32)  # a str shrank in 3.12
# Members of _io.TextIOWrapper and _io.BufferedWriter, the same from 3.8 to 3.14.
_BUFFER, _PENDING = 16, 120
_WRITABLE, _DATA, _WRITE_RANGE = 20, 40, 72
_HEADER_SIZES = (16, 32)  # a free-threaded build adds an owner and a second reference count
_RUNTIME_WORDS, _INTERPRETER_WORDS = 256, 1400


def version(reader: Reader, module: str) -> str:
    address = reader.symbols.address_of("Py_Version", module)
    _, micro, minor, major = reader.read(address or 0, 4)
    return f"{major}.{minor}.{micro}"


def header_size(reader: Reader, module: str) -> int:
    """Of every object. The header ends with the object's type, and the type of `type` is itself."""
    type_type = reader.symbols.address_of("PyType_Type", module) or 0

    def checked(size: int) -> int:
        require(reader.word(type_type + size - 8) == type_type)
        return size

    return first_valid(checked, _HEADER_SIZES)


def pending_output(reader: Reader, module: str) -> bytes:
    runtime = reader.symbols.address_of("_PyRuntime", module) or 0
    streams = _Streams(reader, header_size(reader, module))
    return b"".join(valid(streams.unflushed, streams.find(runtime)))


class _Streams:
    """The text streams in the `sys` module."""

    def __init__(self, reader: Reader, header: int) -> None:
        self._reader = reader
        self._header = header

    def find(self, runtime: int) -> list[int]:
        for values in valid(self._dictionary_pointers, self._interpreter_pointers(runtime)):
            streams = [value for value in values if self._type_name(value) == b"_io.TextIOWrapper"]
            if streams:
                return streams
        return []

    def _interpreter_pointers(self, runtime: int) -> Iterator[int]:
        words = self._reader.words(runtime, _RUNTIME_WORDS)
        # The list's head and its main interpreter stand side by side, and are the same.
        interpreters = [word for word, following in zip(words, words[1:]) if word == following and is_pointer(word)]
        for interpreter in interpreters[:4]:
            starts = range(interpreter, interpreter + 8 * _INTERPRETER_WORDS, 800)
            for chunk in valid(lambda start: self._reader.words(start, 100), starts):
                yield from filter(is_pointer, chunk)

    def _dictionary_pointers(self, dictionary: int) -> list[int]:
        """The keys and values of a dictionary that has the size of sys's."""
        used, _, keys = self._reader.words(dictionary + self._header, 3)
        require(60 < used < 400 and self._type_name(dictionary) == b"dict")
        return list(filter(is_pointer, dict.fromkeys(self._reader.words(keys, 3 * used + 64))))

    def _member(self, address: int, offset: int) -> int:
        return self._reader.word(address + self._header + offset)

    def _type_name(self, address: int) -> bytes:
        return attempt(lambda: self._reader.c_string(self._member(self._member(address, -8), _AFTER_LENGTH), 32), b"")

    def unflushed(self, stream: int) -> bytes:
        return self._buffered_bytes(self._member(stream, _BUFFER)) + self._pending_text(stream)

    def _buffered_bytes(self, writer: int) -> bytes:
        if self._type_name(writer) != b"_io.BufferedWriter":
            return b""
        members = writer + self._header
        start, end = self._reader.unpack("qq", members + _WRITE_RANGE)
        require(self._reader.unpack("i", members + _WRITABLE)[0] == 1 and end <= LARGEST_BUFFER)
        return self._reader.read(self._member(writer, _DATA) + start, max(end - start, 0))

    def _pending_text(self, stream: int) -> bytes:
        pending, size = self._reader.words(stream + self._header + _PENDING, 2)
        if not pending:
            return b""
        pieces: tuple[int, ...] = (pending,)
        if self._type_name(pending) == b"list":
            pieces = self._reader.words(self._member(pending, _AFTER_LENGTH), self._member(pending, _LENGTH))
        text = b"".join(map(self._content, pieces))
        require(len(text) == size)
        return text

    def _content(self, piece: int) -> bytes:
        length = self._member(piece, _LENGTH)
        require(length <= LARGEST_BUFFER)
        if self._type_name(piece) == b"bytes":
            return self._reader.read(piece + self._header + _BYTES_DATA, length)

        def ascii_at(offset: int) -> bytes:
            text = self._reader.read(piece + self._header + offset, length + 1)
            require(text.find(b"\0") == length)
            return text[:-1]

        return first_valid(ascii_at, _ASCII_DATA)
