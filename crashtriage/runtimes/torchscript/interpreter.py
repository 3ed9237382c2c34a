"""The node that the TorchScript interpreter is running, and the tensors that it was given."""

from __future__ import annotations

import re
from typing import Sequence

from crashtriage.memory.protocols import StackFrame
from crashtriage.memory.reader import Reader, first_valid, require, slots, valid
from crashtriage.model.crash import TensorInfo
from crashtriage.runtimes.pytorch.tensors import tensor_at
from crashtriage.runtimes.torchscript import ivalues
from crashtriage.runtimes.torchscript.ir import NODE, Ir

_STATE = "torch::jit::InterpreterStateImpl"
_STATE_SIZE = 320
_TENSOR_TYPE = re.compile(r"Tensor|(?!Dict|Union|Future|RRef|Await)[A-Z]\w*\(.*\)")


def interpreter_frames(frames: Sequence[StackFrame]) -> list[StackFrame]:
    """The innermost run of the interpreter's own frames, its loop first."""
    found: list[StackFrame] = []
    for frame in frames:
        name = (frame.function or "").partition("(")[0]
        if f"{_STATE}::run" in name or (found and "torch::jit::InterpreterState" in name):
            found.append(frame)
        elif found:
            break
    return found


def running_node(ir: Ir, frames: Sequence[StackFrame]) -> int:
    reader = ir.reader
    state = first_valid(lambda word: reader.checked(word, _STATE), _held(reader, frames))
    return first_valid(lambda slot: _node_of_last_call(reader, slot), slots(state, 16, _STATE_SIZE))


def _held(reader: Reader, frames: Sequence[StackFrame]) -> list[int]:
    return list(dict.fromkeys(word for frame in frames for word in reader.frame_pointers(frame)))


def _is_code(reader: Reader, address: int) -> bool:
    return reader.class_of(address).endswith("CodeImpl")


def _node_of_last_call(reader: Reader, calls: int) -> int:
    """`calls` may be the vector of Frame{shared_ptr<CodeImpl>, pc, ...}, whose item size varies."""
    items = reader.vector(calls)
    require(items and _is_code(reader, reader.word(items.start)))
    # Padding in a frame can hold old pointers, so take the smallest size that puts code at the start of every item.
    sizes = [size for size in range(4, min(len(items), 32) + 1) if len(items) % size == 0]
    size = next((size for size in sizes if all(_is_code(reader, reader.word(item)) for item in items[::size])), 0)
    require(size)
    code, _, pc = reader.words(items[-size], 3)

    def node_at(slot: int) -> int:
        instructions, sources = reader.vector(code + 8), reader.vector(slot)
        require(pc < len(sources) == len(instructions))
        return reader.checked(reader.word(sources[pc]), NODE)

    return first_valid(node_at, slots(code, 32, 160))


def operands(
    ir: Ir, node: int, frames: Sequence[StackFrame], named_like: int, fault_address: int | None
) -> list[TensorInfo]:
    """An operator's arguments stay on top of the interpreter's stack until it returns."""
    reader = ir.reader
    held = _held(reader, frames)
    states = [word for word in held if reader.class_of(word) == _STATE]
    types = [ir.type_of(value) for value in ir.inputs(node)]
    names = [ir.name(value) for value in ir.operands(named_like)]
    require(len(names) == len(types))

    def tensors_on(stack: int) -> tuple[tuple[int, int], ...]:
        require(not any(0 <= stack - state < _STATE_SIZE for state in states))  # its registers look the same
        items = reader.vector(stack, ivalues.SIZE)
        require(0 < len(names) <= len(items))
        found = []
        for index, item in enumerate(items[-len(names) :]):
            is_tensor = ivalues.tag_of(reader, item) == ivalues.TENSOR
            require(is_tensor == bool(_TENSOR_TYPE.fullmatch(types[index])) or types[index].endswith("?"))
            if is_tensor:
                tensor_at(reader, reader.word(item))
                found.append((index, reader.word(item)))
        return tuple(found)

    readings = set(valid(tensors_on, held))
    require(len(readings) == 1)
    tensors = []
    for index, implementation in readings.pop():
        tensors.append(tensor_at(reader, implementation, fault_address))
        tensors[-1].name = names[index]
    return tensors
