"""The C++ exception in flight on a thread, from libstdc++'s own records."""

from __future__ import annotations

from typing import Iterator, Sequence

from crashtriage.memory.protocols import StackFrame, Unreadable
from crashtriage.memory.reader import SINGLE_INHERITANCE, Reader, attempt, first_valid, is_pointer, require, valid
from crashtriage.model.crash import Thrown

# Offsets in __cxa_exception, which lies just before the thrown object.
_REFERENCE_COUNT, _HANDLER_COUNT, _UNWIND_HEADER, _OBJECT = -16, 40, 80, 112
_PRIMARY_TAG, _RETHROWN_TAG = b"GNUCC++\0"[::-1], b"GNUCC++\1"[::-1]
_TLS_WORDS = 4  # libstdc++'s thread-local block holds little else
_STATIC_TLS_WORDS = 512  # a library may have linked libstdc++ in, among its own variables
_LONGEST_MESSAGE = 16_000
_FIXED_MESSAGES = ("std::bad_alloc", "std::bad_cast", "std::bad_function_call", "std::exception")


def current_exception(reader: Reader, dtv_pointer: int, frames: Sequence[StackFrame]) -> Thrown | None:
    """`dtv_pointer` is where the thread keeps glibc's table of thread-local blocks."""
    blocks: list[int] = attempt(lambda: _tls_blocks(reader, dtv_pointer), [])
    for count in (_TLS_WORDS, _STATIC_TLS_WORDS):
        for thrown in valid(lambda header: _caught(reader, header), _block_pointers(reader, blocks, count)):
            return thrown
    # While the stack unwinds nothing has caught it yet, and a frame that is cleaning up holds it in a register.
    held = (value - _UNWIND_HEADER for frame in frames[:32] for value in frame.register_values())
    return next(valid(lambda header: _unwinding(reader, header), held), None)


def _tls_blocks(reader: Reader, dtv_pointer: int) -> list[int]:
    table = reader.word(dtv_pointer)
    count = reader.word(table - 16)
    require(count < 4096)
    return [block for block in reader.words(table + 16, 2 * count)[::2] if is_pointer(block)]


def _block_pointers(reader: Reader, blocks: list[int], count: int) -> Iterator[int]:
    for words in valid(lambda block: reader.words(block, count), blocks):
        yield from filter(is_pointer, words)


def _caught(reader: Reader, header: int) -> Thrown:
    tag = reader.read(header + _UNWIND_HEADER, 8)
    require(tag in (_PRIMARY_TAG, _RETHROWN_TAG) and 0 < abs(reader.unpack("i", header + _HANDLER_COUNT)[0]) < 1000)
    return exception_at(reader, reader.word(header) - _OBJECT if tag == _RETHROWN_TAG else header)


def _unwinding(reader: Reader, header: int) -> Thrown:
    require(is_pointer(header) and reader.unpack("i", header + _REFERENCE_COUNT)[0] == 1)
    return exception_at(reader, header)


def exception_at(reader: Reader, header: int) -> Thrown:
    require(reader.read(header + _UNWIND_HEADER, 8) == _PRIMARY_TAG or reader.class_of(header + _OBJECT))
    type_info = reader.word(header)
    name = reader.type_name(type_info)
    try:
        return Thrown(name, _message(reader, name, type_info, header + _OBJECT)[:_LONGEST_MESSAGE].strip() or None)
    except Unreadable:
        return Thrown(name)


def _message(reader: Reader, name: str, type_info: int, thrown: int) -> str:
    if name in _FIXED_MESSAGES:
        return name
    if name == "char const*":
        return reader.c_string(reader.word(thrown)).decode(errors="replace")
    if "basic_string<char" in name[:40] or name == "std::string":
        return reader.string(thrown)
    # runtime_error, logic_error, and c10::Error begin with their message; Torch-TensorRT's Error has a vector first.
    offset = _std_exception_offset(reader, type_info, 0)
    return reader.string(thrown + offset + (32 if name in ("torch_tensorrt::Error", "trtorch::Error") else 8))


def _std_exception_offset(reader: Reader, type_info: int, depth: int) -> int:
    if reader.type_name(type_info) == "std::exception":
        return 0
    require(depth < 8)
    kind = reader.class_of(type_info)
    if kind == SINGLE_INHERITANCE:
        return _std_exception_offset(reader, reader.word(type_info + 16), depth + 1)
    require(kind == "__cxxabiv1::__vmi_class_type_info")

    def through_base(entry: int) -> int:
        base, offset_and_flags = reader.words(entry, 2)
        require(not offset_and_flags & 1)  # a virtual base's offset is elsewhere
        return (offset_and_flags >> 8) + _std_exception_offset(reader, base, depth + 1)

    count = min(reader.unpack("I", type_info + 20)[0], 4)
    return first_valid(through_base, range(type_info + 24, type_info + 24 + 16 * count, 16))
