"""TorchScript types, spelled as IR spells them."""

from __future__ import annotations

import re

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import Reader, attempt, first_valid, require, slots
from crashtriage.runtimes.pytorch.tensors import device_at, dtype_name

_SPELLINGS = {
    "Int": "int",
    "Float": "float",
    "Bool": "bool",
    "String": "str",
    "Complex": "complex",
    "None": "NoneType",
    "Number": "Scalar",
    "DeviceObj": "Device",
    "StreamObj": "Stream",
    "AnyList": "list",
    "AnyTuple": "tuple",
    "ScalarType": "ScalarType",
    "PyObject": "PyObject",
}
_CONTAINERS = ("List", "Optional", "Dict", "Union", "Tuple", "Future", "RRef", "Await")
_NAMED = ("Class", "Interface")
_FIRST_MEMBER = 32  # after the vtable, the kind and enable_shared_from_this
_TYPE_POINTER = 16
_DEEPEST = 12
_QUALIFIED_NAME = re.compile(r"\w+(\.\w+)*")


def _kind(reader: Reader, address: int) -> str:
    match = re.fullmatch(r"c10::(\w+)Type", reader.class_of(address))
    if match is None:
        raise Unreadable
    return match[1]


def type_text(reader: Reader, address: int, depth: int = 0) -> str:
    require(depth < _DEEPEST)
    kind = _kind(reader, address)
    if kind == "Tensor":
        return attempt(lambda: _tensor_type(reader, address), "Tensor")
    if kind == "Enum":
        return f"Enum<{_name(reader, address)}>"
    if kind in _NAMED:
        return _name(reader, address)
    if kind in _CONTAINERS:
        return _container(reader, address, kind, depth)
    return _SPELLINGS.get(kind, kind)


def _container(reader: Reader, address: int, kind: str, depth: int) -> str:
    def member(slot: int) -> str:
        return type_text(reader, reader.word(slot), depth + 1)

    def members(slot: int) -> list[str]:
        items = reader.vector(slot, _TYPE_POINTER)
        require(items)
        return [member(item) for item in items]

    candidates = slots(address, _FIRST_MEMBER, 200)
    if kind == "List":
        return member(address + _FIRST_MEMBER) + "[]"
    if kind == "Optional":
        return first_valid(member, candidates) + "?"
    if kind in ("Dict", "Union"):
        return f"{kind}({', '.join(first_valid(members, candidates))})"
    if kind == "Tuple":
        return attempt(lambda: first_valid(lambda slot: _tuple(reader, slot, members(slot)), candidates), "()")
    return f"{kind}({member(address + _FIRST_MEMBER)})"


def _tuple(reader: Reader, elements_at: int, elements: list[str]) -> str:
    """A named tuple has a schema after its elements: two names, then an argument for each field."""
    schema = reader.word(elements_at + 32)
    if not schema:
        return f"({', '.join(elements)})"
    arguments = reader.vector(schema + 2 * reader.sized_string(schema)[1])
    require(arguments and len(arguments) % len(elements) == 0)
    names = map(reader.string, arguments[:: len(arguments) // len(elements)])
    return f"NamedTuple({', '.join(f'{name} : {element}' for name, element in zip(names, elements))})"


def _name(reader: Reader, address: int) -> str:
    """A NamedType starts with an optional QualifiedName: its atoms, then the dotted name."""

    def qualified_name_at(start: int) -> str:
        name, size = reader.sized_string(start + 24)
        text = name.decode(errors="replace")
        require(_QUALIFIED_NAME.fullmatch(text) and len(reader.vector(start, size)) == text.count(".") + 1)
        require(reader.engaged(start + 24 + 3 * size if start == address + _FIRST_MEMBER else start - 8))
        return text

    return first_valid(qualified_name_at, slots(address, _FIRST_MEMBER, _FIRST_MEMBER + 16))


def _tensor_type(reader: Reader, address: int) -> str:
    """Shape, strides and device, where the type records them."""
    dtype = address + _FIRST_MEMBER
    device, sizes, strides, requires_grad = dtype + 2, dtype + 8, dtype + 40, dtype + 72
    name = dtype_name(reader.read(dtype, 1)[0]) if reader.engaged(dtype + 1) else "Tensor"
    parts = []
    ranked = reader.engaged(sizes + 24)
    if ranked:
        parts += [str(size) if size >= 0 else "*" for size in reader.integers(sizes)]
        known: list[int] = attempt(lambda: _strides(reader, strides), [])
        if known:
            parts.append(f"strides={known}")
    if reader.engaged(requires_grad + 1):
        parts.append(f"requires_grad={int(reader.engaged(requires_grad))}")
    if reader.engaged(device + 2):
        parts.append(f"device={device_at(reader, device)}")
    return f"{name}({', '.join(parts)})" if ranked or parts else name


def _strides(reader: Reader, address: int) -> list[int]:
    require(reader.engaged(address + 24))
    by_dimension = {}
    for item in reader.vector(address, 48):
        dimension, has_dimension, stride, has_stride, present = reader.unpack("QB15xQB7xB", item)
        require(has_dimension == has_stride == present == 1)
        by_dimension[dimension] = stride
    return [stride for _, stride in sorted(by_dimension.items())]
