"""Rewrite the text in a dataclass, and tell free text from symbols."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

Span = tuple[int, int]

# A command is searched as one text, with this between its arguments. `\s` matches it, and a plain space does not.
BETWEEN_ARGUMENTS = "\x1f"

# Fields that hold identifiers, which rules match and people search for. Every other string is free text,
# so a field that is added to the model is scrubbed until it is listed here.
_SYMBOL_FIELDS = {
    "Activity": "step",
    "Assertion": "function",
    "Blame": "function module",
    "Crash": "id signal time",
    "Environment": "architecture versions",
    "Fault": "code module",
    "Frame": "function module",
    "FrameVerdict": "name",
    "GpuFault": "kernel",
    "History": "first_seen fixed last_seen same_as former_ids",
    "Job": "key started",
    "KnownMatch": "link",
    "Layer": "op",
    "ModelFile": "sha256",
    "Module": "build_id problem",
    "Node": "kind",
    "PythonFrame": "function",
    "RankState": "function time",
    "Related": "crash_id",
    "Signature": "id",
    "TensorInfo": "device dtype",
    "Thrown": "type",
    "Tracker": "template repository reason",
    "Verdict": "component phase",
    "Wait": "function",
}
SYMBOLS = frozenset(f"{owner}.{name}" for owner, names in _SYMBOL_FIELDS.items() for name in names.split())


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def map_strings(data: T, change: Callable[[str, str], str]) -> T:
    """A copy of `data`. `change` gets each string's field, as in `Frame.file`, and the string. Enums are left alone."""

    def walk(field: str, value: Any) -> Any:
        if value is None or isinstance(value, (int, Enum)):
            return value
        if isinstance(value, str):
            return change(field, value)
        if isinstance(value, (list, tuple)):
            return type(value)([walk(field, item) for item in value])
        if isinstance(value, dict):
            return {key: walk(field, item) for key, item in value.items()}
        if is_dataclass(value):
            owner: Any = type(value)
            return owner(**{name: walk(label, getattr(value, name)) for name, label in _fields_of(owner)})
        return value

    copy: T = walk("", data)
    return copy


@cache
def _fields_of(owner: type) -> list[tuple[str, str]]:
    return [(field.name, f"{owner.__name__}.{field.name}") for field in fields(owner)]
