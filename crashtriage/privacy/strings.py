"""Rewrite every string in a dataclass."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def map_strings(data: T, change: Callable[[str, str], str]) -> T:
    """`change` gets each string, after the name of the field that holds it."""

    def walk(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: walk(key, item) if item else item for key, item in value.items()}
        if isinstance(value, list):
            return [walk(name, item) for item in value]
        return change(name, value) if isinstance(value, str) else value

    return msgspec.convert(walk("", msgspec.to_builtins(data)), type(data))
