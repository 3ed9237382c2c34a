"""What CPython holds at a crash besides frames: its version, and `print` output that it never flushed."""

from __future__ import annotations

from typing import Iterator

from crashtriage.memory.glibc import LARGEST_BUFFER
from crashtriage.memory.reader import Reader, attempt, first_valid, is_pointer, require, valid

# Members of _io.TextIOWrapper and _io.BufferedWriter, the same from 3.8 to 3.14.
_BUFFER, _PENDING = 32, 136
_WRITABLE, _DATA, _WRITE_RANGE = 36, 56, 88
_RUNTIME_WORDS, _INTERPRETER_WORDS = 256, 1400


def version(reader: Reader, module: str) -> str:
    address = reader.symbols.address_of("Py_Version", module)
    _, micro, minor, major = reader.read(address or 0, 4)
    return f"{major}.{minor}.{micro}"


def pending_output(reader: Reader, module: str) -> bytes:
    runtime = reader.symbols.address_of("_PyRuntime", module)
    dict_type = reader.symbols.address_of("PyDict_Type", module)
    require(runtime and dict_type)
    for keys in _module_dictionaries(reader, runtime or 0, dict_type or 0):
        streams = [word for word in keys if _type_name(reader, word) == b"_io.TextIOWrapper"]
        if streams:
            return b"".join(valid(lambda stream: _unflushed(reader, stream), streams))
    return b""


def _module_dictionaries(reader: Reader, runtime: int, dict_type: int) -> Iterator[list[int]]:
    """The pointers in each dictionary the size of sys's, found through the main interpreter."""
    words = reader.words(runtime, _RUNTIME_WORDS)
    # The list's head and its main interpreter stand side by side, and are the same.
    interpreters = [word for word, following in zip(words, words[1:]) if word == following and is_pointer(word)]

    def entries(dictionary: int) -> list[int]:
        kind, used, _, keys = reader.words(dictionary + 8, 4)
        require(kind == dict_type and 60 < used < 400)
        return list(filter(is_pointer, dict.fromkeys(reader.words(keys, 3 * used + 64))))

    for interpreter in interpreters[:4]:
        chunks = valid(
            lambda start: reader.words(start, 100), range(interpreter, interpreter + 8 * _INTERPRETER_WORDS, 800)
        )
        yield from valid(entries, (word for chunk in chunks for word in chunk if is_pointer(word)))


def _type_name(reader: Reader, address: int) -> bytes:
    return attempt(lambda: reader.c_string(reader.word(reader.word(address + 8) + 24), 32), b"")


def _unflushed(reader: Reader, stream: int) -> bytes:
    buffered = reader.word(stream + _BUFFER)
    written = b""
    if _type_name(reader, buffered) == b"_io.BufferedWriter":
        start, end = reader.unpack("qq", buffered + _WRITE_RANGE)
        require(reader.unpack("i", buffered + _WRITABLE)[0] == 1 and end <= LARGEST_BUFFER)
        written = reader.read(reader.word(buffered + _DATA) + start, max(end - start, 0))
    pending, size = reader.words(stream + _PENDING, 2)
    if not pending:
        return written
    count, items = reader.words(pending + 16, 2)
    pieces = reader.words(items, count) if _type_name(reader, pending) == b"list" else [pending]
    text = b"".join(_content(reader, piece) for piece in pieces)
    require(len(text) == size)
    return written + text


def _content(reader: Reader, piece: int) -> bytes:
    length = reader.word(piece + 16)
    require(length <= LARGEST_BUFFER)
    if _type_name(reader, piece) == b"bytes":
        return reader.read(piece + 32, length)

    def ascii_at(offset: int) -> bytes:
        text = reader.read(piece + offset, length + 1)
        require(text.find(b"\0") == length)
        return text[:-1]

    return first_valid(ascii_at, (40, 48))  # the header of a str shrank in 3.12
