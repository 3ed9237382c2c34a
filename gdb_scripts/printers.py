"""Pretty-printers, for builds in which gdb knows the types."""

from __future__ import annotations

import gdb

from crashtriage.memory.reader import UNREADABLE, attempt
from gdb_scripts.inferior import new_ir
from gdb_scripts.views import VIEWS

_NAME = "crashtriage"


class _Printer:
    def __init__(self, type_name: str, address: int, is_pointer: bool) -> None:
        self._type_name, self._address, self._is_pointer = type_name, address, is_pointer

    def to_string(self) -> str:
        text = attempt(lambda: VIEWS[self._type_name](new_ir(), self._address), UNREADABLE)
        # Pointers fill containers and argument lists, so they get one line.
        return f"{self._address:#x} {text.splitlines()[0]}" if self._is_pointer else text


class _Lookup:
    name = _NAME
    enabled = True

    def __call__(self, value: gdb.Value) -> _Printer | None:
        if value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
            value = value.referenced_value()
        kind = value.type.strip_typedefs()
        is_pointer = kind.code == gdb.TYPE_CODE_PTR
        name = (kind.target().strip_typedefs() if is_pointer else kind).unqualified().tag
        if name not in VIEWS or value.is_optimized_out:
            return None
        pointer = value if is_pointer else value.address
        return _Printer(name, int(pointer), is_pointer) if pointer is not None and int(pointer) else None


def register() -> None:
    others = [printer for printer in gdb.pretty_printers if getattr(printer, "name", "") != _NAME]
    gdb.pretty_printers[:] = [_Lookup(), *others]
