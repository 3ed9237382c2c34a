"""ONNX Runtime's kernels and nodes. Its wheels are stripped, but keep the names of their classes."""

from __future__ import annotations

import re

from crashtriage.memory.protobuf import string_field
from crashtriage.memory.reader import Reader, attempt, first_valid, require, slots, valid
from crashtriage.model.crash import Node
from crashtriage.model.enums import NodeRuntime

_CONTEXTS = ("onnxruntime::OpKernelContext", "onnxruntime::OpKernelContextInternal")
OPERATOR_TYPE = re.compile(r"[A-Za-z_][\w.:-]{0,200}")
_OUTPUTS_AFTER_INPUTS = 48  # the inputs, their counts and the outputs are three vectors in a row
_MOST_ARGUMENTS = 8


def is_context(reader: Reader, address: int) -> bool:
    return reader.class_of(address) in _CONTEXTS


def kernel_of(reader: Reader, context: int) -> int:
    """An OpKernelContext begins with its execution frame and its kernel."""
    frame, kernel = reader.words(context + 8, 2)
    require(reader.class_of(frame).endswith("ExecutionFrame") and reader.class_of(kernel))
    return kernel


def node_of(reader: Reader, kernel: int) -> Node:
    """A kernel begins with its OpKernelInfo, which refers to the node."""
    information = reader.word(kernel + 8)
    return first_valid(lambda slot: node_at(reader, reader.word(slot)), slots(information, 0, 32))


def node_or_its_kernel(reader: Reader, address: int) -> Node:
    if reader.is_a(address, "onnxruntime::OpKernel"):
        return node_of(reader, address)
    return node_at(reader, address)


def node_at(reader: Reader, address: int) -> Node:
    """A Node begins with its index, its name and its type."""
    require(reader.word(address) < 1 << 32)
    name, string_size = reader.sized_string(address + 8)
    kind = reader.string(address + 8 + string_size)
    require(OPERATOR_TYPE.fullmatch(kind))
    line = first_valid(lambda slot: _line(reader, slot, kind), slots(address, 16 + 2 * string_size, 320))
    return Node(kind, line, runtime=NodeRuntime.ONNX, name=name.decode(errors="replace") or None)


def _line(reader: Reader, definitions: int, kind: str) -> str:
    """As in `sum = Add(left, right)`. Many models give their nodes no names, but every output has one."""
    inputs, outputs = _arguments(reader, definitions), _arguments(reader, definitions + _OUTPUTS_AFTER_INPUTS)
    require(outputs)
    return f"{', '.join(outputs)} = {kind}({', '.join(inputs)})"


def _arguments(reader: Reader, vector: int) -> list[str]:
    items = reader.vector(vector)
    names = [_argument_name(reader, reader.word(item)) for item in items[:_MOST_ARGUMENTS]]
    return [*names, "..."] if len(items) > _MOST_ARGUMENTS else names


def _argument_name(reader: Reader, argument: int) -> str:
    """A NodeArg holds a ValueInfoProto, whose first string is the name."""
    value = argument + 8
    require(reader.class_of(value).endswith("::ValueInfoProto"))
    return next(valid(lambda slot: string_field(reader, slot), slots(value, 16, 72)), "?")


def transformer_name(reader: Reader, address: int) -> str | None:
    """The name of the optimisation, if this is one."""
    if not reader.is_a(address, "onnxruntime::GraphTransformer"):
        return None
    return attempt(lambda: reader.string(address + 8), "") or None
