"""The map from a saved model's generated code back to the user's source, which libtorch keeps pickled."""

from __future__ import annotations

import io
import pickle
import pickletools
from typing import Any, NamedTuple

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import require

LARGEST_PICKLE = 32 << 20
# The bytes come from a crashed process, so only opcodes that build plain data may appear.
_DATA_OPCODES = frozenset(
    (
        *("PROTO", "STOP", "MARK", "NONE", "BININT", "BININT1", "BININT2", "LONG1", "BINUNICODE", "NEWTRUE"),
        *("NEWFALSE", "TUPLE", "TUPLE1", "TUPLE2", "TUPLE3", "EMPTY_TUPLE", "EMPTY_LIST", "APPENDS", "BINPUT"),
        *("LONG_BINPUT", "BINGET", "LONG_BINGET", "GLOBAL", "REDUCE"),
    )
)


class SourceText(NamedTuple):
    text: bytes
    file: str | None
    first_line: int


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """libtorch wraps lists in helper calls. Whatever is named, nothing is imported: the list passes through."""
        return lambda content, *_: content


def load_records(data: bytes) -> Any:
    try:
        for opcode, argument, _ in pickletools.genops(data):
            require(opcode.name in _DATA_OPCODES)
            require(opcode.name != "LONG_BINPUT" or (argument or 0) < len(data))
        return _DataUnpickler(io.BytesIO(data)).load()
    except (pickle.UnpicklingError, ValueError, TypeError, AttributeError, LookupError, EOFError) as error:
        raise Unreadable from error


def original_position(records: Any, position: int) -> tuple[SourceText, int]:
    try:
        strings = records[1] if records[0] == "FORMAT_WITH_STRING_TABLE" else None
        entries = records if strings is None else records[2]
        (text, file, first_line), start, _ = [entry for entry in entries if entry[0] <= position][-1][1]
        if strings is not None:
            require(sum(len(strings[index]) for index in text) <= LARGEST_PICKLE)
            text, file = "".join(strings[index] for index in text), strings[file]
        require(isinstance(file, str) and file)
        return SourceText(text.encode(), file, int(first_line)), int(start)
    except (ValueError, TypeError, AttributeError, LookupError) as error:
        raise Unreadable from error
