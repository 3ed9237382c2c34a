"""c10::IValue. Tag numbers above Int move between releases, so objects are told by their own classes."""

from __future__ import annotations

import json
import math

from crashtriage.memory.reader import UNREADABLE, Reader, attempt, first_valid, require, slots
from crashtriage.runtimes.pytorch.tensors import describe, device_at, tensor_at
from crashtriage.runtimes.torchscript.types import type_text

SIZE = 16
NONE, TENSOR, DOUBLE, INT = 0, 1, 3, 5
_LAST_BOOL_TAG, _LAST_TAG = 11, 40
_MOST_ITEMS, _DEEPEST = 32, 4


def tag_of(reader: Reader, address: int) -> int:
    tag = reader.unpack("I", address + 8)[0]
    require(tag <= _LAST_TAG)
    return tag


def float_text(number: float) -> str:
    is_whole = math.isfinite(number) and number == int(number) and abs(number) < 1e10
    return f"{number:.0f}." if is_whole else f"{number:.17g}"


def list_text(items: list[str], count: int, brackets: str = "[]") -> str:
    shown = [*items, "..."] if count > len(items) else items
    return brackets[0] + ", ".join(shown) + brackets[1]


def ivalue_text(reader: Reader, address: int, depth: int = 0, tensor_text: str | None = None) -> str:
    tag, payload = tag_of(reader, address), reader.word(address)
    if tag == NONE:
        return "None"
    if tag == TENSOR:
        return tensor_text or describe(tensor_at(reader, payload))
    if tag == DOUBLE:
        return float_text(reader.double(address))
    if tag == INT:
        return str(reader.signed(address))
    kind = reader.class_of(payload)
    if not kind:
        return str(reader.engaged(address)) if tag <= _LAST_BOOL_TAG else device_at(reader, address)
    members = reader.members_of(payload)
    if kind == "c10::ivalue::ConstantString":
        return json.dumps(reader.string(members)[:200])
    if kind == "c10::ivalue::Object":
        return f"<{first_valid(lambda slot: type_text(reader, reader.word(slot)), slots(payload, 16, 96))} object>"
    if kind not in ("c10::detail::ListImpl", "c10::ivalue::Tuple") or depth == _DEEPEST:
        return f"<{kind.rpartition('::')[2].replace('Impl', '')}>"
    is_list = kind.endswith("ListImpl")
    items = reader.vector(members, SIZE) if is_list else _tuple_items(reader, members)
    texts = [_item_text(reader, item, depth + 1, tensor_text) for item in items[:_MOST_ITEMS]]
    return list_text(texts, len(items), "[]" if is_list else "()")


def _item_text(reader: Reader, address: int, depth: int, tensor_text: str | None) -> str:
    return attempt(lambda: ivalue_text(reader, address, depth, tensor_text), UNREADABLE)


def _tuple_items(reader: Reader, elements: int) -> range:
    """TupleElements keeps up to three items inline."""
    inline = reader.word(elements)
    require(inline <= 3)
    return range(elements + 8, elements + 8 + SIZE * inline, SIZE) if inline else reader.vector(elements + 8, SIZE)
