"""What glibc knows at a crash: why it aborted, the environment, and output that never left its buffers."""

from __future__ import annotations

import os

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import Reader, require

LARGEST_BUFFER = 1 << 20


def _symbol(reader: Reader, name: str, module: str = "libc.") -> int:
    for owner in (module, "libc.", "libc-"):
        if address := reader.symbols.address_of(name, owner):
            return address
    raise Unreadable


def abort_message(reader: Reader) -> str:
    size_then_text = reader.word(_symbol(reader, "__abort_msg"))
    return reader.c_string(size_then_text + 4).decode(errors="replace").strip()


def pending_output(reader: Reader, stream: str) -> bytes:
    """`stream` is stdout or stderr."""
    start, end = reader.words(_symbol(reader, f"_IO_2_1_{stream}_") + 32, 2)
    require(0 <= end - start <= LARGEST_BUFFER)
    return reader.read(start, end - start)


def environment(reader: Reader, executable: str) -> dict[str, str]:
    """As it is now, with what the program itself set. An executable that names `environ` owns the variable."""
    array = reader.word(_symbol(reader, "environ", executable))
    variables = {}
    for slot in range(array, array + 8 * 20_000, 8):
        entry = reader.word(slot)
        if not entry:
            break
        name, _, value = os.fsdecode(reader.c_string(entry)).partition("=")
        variables[name] = value
    return variables


def start_arguments(reader: Reader, auxv: bytes, stack_top: int) -> list[str]:
    """A core's notes keep 80 characters of the command. The initial stack has argc, argv, envp and auxv in a row."""
    for size in (1 << 12, 1 << 13, 1 << 14, 1 << 16, 1 << 17, 1 << 20, 1 << 22):
        start = (stack_top - size) & ~7
        stack = reader.read(start, stack_top - start)
        end = stack.rfind(auxv[:64])
        words = memoryview(stack)[: max(end, 0) & ~7].cast("Q")
        for index in reversed(range(len(words))):
            if 0 < words[index] < len(words) - index:
                arguments = words[index + 1 : index + 1 + words[index]]
                return [os.fsdecode(reader.c_string(argument, 1 << 17)) for argument in arguments]
    return []
