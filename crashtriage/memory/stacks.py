"""Pointers that a thread holds. In a stripped library they are the only way to its objects.

A pointer in a callee-saved register was put there by a function that is still running. One that merely lies in the
stack's memory may be left over from an earlier call, so it needs other evidence.
"""

from __future__ import annotations

import re
from typing import Iterator

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import Reader, is_pointer
from crashtriage.memory.scene import StoppedThread

OUTERMOST = 1 << 30  # a depth for `offer_node`, at which any other node goes first
_PAGE = 4096
_MOST_FRAMES = 48


def depths_in(held: StoppedThread, library: re.Pattern[str]) -> list[int]:
    """The indices of the innermost frames whose library's name starts with this pattern."""
    frames = held.thread.frames[: len(held.stack)]
    return [depth for depth, frame in enumerate(frames) if library.match(frame.module or "")][:_MOST_FRAMES]


def register_pointers(held: StoppedThread, depths: list[int]) -> Iterator[int]:
    """Those of the frames at these depths, each once. Every frame costs a question to the debugger."""
    seen = set()
    for depth in depths:
        for value in held.stack[depth].register_values():
            if is_pointer(value) and value not in seen:
                seen.add(value)
                yield value


def stack_top(held: StoppedThread) -> int:
    return held.stack[0].stack_range()[0]


def stack_pointers(reader: Reader, top: int, size: int) -> list[int]:
    """Those in the innermost `size` bytes of a stack, each once, the nearest first."""
    words: list[int] = []
    address = top - top % 8
    while address < top + size:
        count = (_PAGE - address % _PAGE) // 8
        try:
            words += reader.words(address, count)
        except Unreadable:
            break
        address += 8 * count
    return [word for word in dict.fromkeys(words[: size // 8]) if is_pointer(word)]
