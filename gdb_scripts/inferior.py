"""gdb's inferior, behind the decoders' protocols."""

from __future__ import annotations

import re
from contextlib import suppress

import gdb

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import Reader
from crashtriage.process.elf.architecture import AARCH64, X86_64, Architecture
from crashtriage.runtimes.torchscript.ir import Ir

_MOST_FRAMES = 200
_ADDRESS_MASK = (1 << 64) - 1


class Inferior:
    def read(self, address: int, size: int) -> bytes:
        try:
            return bytes(gdb.selected_inferior().read_memory(address, size))
        except (gdb.error, OverflowError, ValueError) as error:
            raise Unreadable from error

    def address_of(self, mangled_name: str, module: str) -> int | None:
        with suppress(gdb.error):
            found = re.search(r"0x[0-9a-f]+", gdb.execute(f"info address {mangled_name}", to_string=True))
            return int(found[0], 16) if found else None
        return None

    def demangle(self, mangled_name: str) -> str:
        # The name comes from the inferior's memory, and goes into a command.
        if re.fullmatch(r"[\w.$]+", mangled_name):
            with suppress(gdb.error):
                return gdb.execute(f"demangle -l c++ -- {mangled_name}", to_string=True).strip()
        return mangled_name


def architecture() -> Architecture:
    return AARCH64 if "aarch64" in gdb.newest_frame().architecture().name() else X86_64


def register_value(frame: gdb.Frame, name: str) -> int:
    try:
        return int(frame.read_register(name)) & _ADDRESS_MASK
    except (gdb.error, ValueError) as error:
        raise Unreadable from error


class GdbFrame:
    def __init__(self, frame: gdb.Frame) -> None:
        self._frame = frame
        self.function = frame.name()

    def stack_range(self) -> tuple[int, int]:
        caller = self._frame.older()
        if caller is None:
            raise Unreadable
        return register_value(self._frame, "sp"), register_value(caller, "sp")

    def register_values(self) -> list[int]:
        values = []
        for name in architecture().callee_saved:
            with suppress(Unreadable):
                values.append(register_value(self._frame, name))
        return values


def current_frames() -> list[GdbFrame]:
    frames: list[GdbFrame] = []
    frame: gdb.Frame | None = gdb.newest_frame()
    while frame is not None and len(frames) < _MOST_FRAMES:
        frames.append(GdbFrame(frame))
        frame = frame.older()
    return frames


def new_reader() -> Reader:
    return Reader(Inferior(), Inferior())


def new_ir() -> Ir:
    return Ir(new_reader())
