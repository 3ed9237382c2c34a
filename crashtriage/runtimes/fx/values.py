"""The Python values that a node refers to: operators, constants and tensors."""

from __future__ import annotations

from functools import partial
from typing import Iterator

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.python_objects import Flag, PyObject
from crashtriage.memory.reader import attempt, first_valid, require, valid
from crashtriage.model.crash import TensorInfo
from crashtriage.runtimes.pytorch.tensors import device_at, tensor_at

MOST_ITEMS = 16
_DEEPEST, _LONGEST_TEXT = 2, 40
_TENSOR_BASES = ("torch._C.TensorBase", "torch._C._TensorBase")
_PUBLIC_MODULES = {"_operator": "operator", "torch._C._nn": "torch.nn.functional"}


def is_node(value: PyObject) -> bool:
    return value.is_a("Node")


def function_name(target: PyObject) -> str:
    """As in aten.mul.Tensor, operator.getitem or torch.nn.functional.gelu."""
    if target.is_a("OpOverload"):
        return f"{target['_name'].text().partition('::')[0]}.{target['__name__'].text()}"
    if target.is_a("OpOverloadPacket"):
        return target["_qualified_op_name"].text().replace("::", ".")
    if target.is_a("HigherOrderOperator"):
        return f"higher_order.{target['_name'].text()}"
    heap = target.heap
    if target.is_a("builtin_function_or_method"):
        name = heap.reader.c_string(heap.reader.word(target.field(0)), 256).decode(errors="replace")
    elif target.is_a("function"):
        name = heap.at(target.field(0 if heap.minor == 10 else 32))["co_name"].text()
    else:
        return target.type_name
    module = attempt(lambda: target["__module__"].text(), "")
    return f"{_PUBLIC_MODULES.get(module, module)}.{name}" if module else name


def written(value: PyObject, depth: int = 0) -> str:
    """An argument, much as FX prints it."""
    if is_node(value):
        return f"%{value['name'].text()}"
    if value.is_sequence:
        return f"[{written_items(value, depth + 1)}]" if depth < _DEEPEST else "[...]"
    if value.type_name == "bool":
        return str(bool(value.integer()))
    if value.has(Flag.INT):
        return str(value.integer())
    if value.has(Flag.STR):
        return repr(value.text()[:_LONGEST_TEXT])
    if value.type_name == "float":
        return repr(value.heap.reader.double(value.body))
    return "None" if value.type_name == "NoneType" else f"<{value.type_name}>"


def written_items(sequence: PyObject, depth: int = 0) -> str:
    items = [written(item, depth) for item in sequence.items(MOST_ITEMS)]
    return ", ".join([*items, "..."] if sequence.length() > MOST_ITEMS else items)


def tensors_in(name: str, value: PyObject, fault_address: int | None) -> Iterator[TensorInfo]:
    """The value if it is a tensor, or the tensors in it if it is a list."""
    named = [(name, value)]
    if value.is_sequence:
        named = [(f"{name}[{index}]", item) for index, item in enumerate(value.items(MOST_ITEMS))]
    return valid(lambda pair: _tensor(pair[0], pair[1], fault_address), named)


def _tensor(name: str, value: PyObject, fault_address: int | None) -> TensorInfo:
    if not any(map(value.is_a, _TENSOR_BASES)):
        raise Unreadable
    reader = value.heap.reader
    # The at::Tensor comes first, or after the flag of a MaybeOwned.
    tensor = first_valid(partial(tensor_at, reader, fault_address=fault_address), reader.words(value.body, 2))
    tensor.name = name
    if value.is_a("FakeTensor"):
        require(tensor.shape != [0])  # symbolic sizes are kept elsewhere, and leave this behind
        tensor.device = device_at(reader, (value.get("_fake_device") or value["fake_device"]).body)
    if value.type_name not in ("Tensor", "Parameter"):
        tensor.problem = None  # a subclass may be a wrapper with no storage of its own
    return tensor
