"""All that a decoder may ask of a process or a core."""

from __future__ import annotations

from typing import Protocol, Sequence


class Unreadable(Exception):
    """The memory is absent, or does not hold what it should."""


class Memory(Protocol):
    def read(self, address: int, size: int) -> bytes:
        """Exactly `size` bytes, or `Unreadable`, whatever the arguments."""


class Symbols(Protocol):
    def address_of(self, mangled_name: str, module: str) -> int | None:
        """Where a symbol is, in the loaded files whose name starts with `module`."""

    def demangle(self, mangled_name: str) -> str: ...


class StackFrame(Protocol):
    @property
    def function(self) -> str | None:
        """Demangled."""

    def stack_range(self) -> tuple[int, int]:
        """From this frame's stack pointer up to its caller's. May raise `Unreadable`."""

    def register_values(self) -> Sequence[int]:
        """The callee-saved registers, as they are in this frame."""
