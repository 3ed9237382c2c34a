"""Adds the tensor that holds the fault address, and the operator that was given it."""

from __future__ import annotations

import re
from typing import Iterator, Sequence

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import Reader, valid
from crashtriage.memory.scene import HeldThread, Scene
from crashtriage.memory.stacks import OUTERMOST, depths_in, stack_pointers, stack_top
from crashtriage.model.crash import Frame, Node, TensorInfo
from crashtriage.runtimes.pytorch.tensors import holds_fault, tensor_at

_LIBRARY = re.compile(r"libtorch")
# The dispatcher's entry for an operator, with its overload: at::_ops::mul_Tensor::call(at::Tensor const&, ...)
_OPERATOR_CALL = re.compile(r"at::_ops::(\w+)::(?:call|redispatch)\(")
# An overload is mostly told from the operator's name by a capital letter: mul_Tensor, sum_dim_IntList, mm_out.
_OVERLOAD = re.compile(r"(_dim|_out|_int|_self)?(_[A-Z]\w*)?$")
_SEARCHED_STACK = 32 << 10
_MOST_THREADS = 3


def decode(scene: Scene) -> None:
    crash = scene.crash
    if crash.signal not in ("SIGSEGV", "SIGBUS") or crash.fault.address is None:
        return
    if crash.node and any(map(holds_fault, crash.node.tensors)):
        return
    reader = scene.new_reader()
    for held, operator in _operator_calls(scene):
        if tensor := _tensor_holding(reader, held, crash.fault.address):
            if crash.node:
                crash.node.tensors.append(tensor)
            else:
                scene.offer_node(Node(operator, tensors=[tensor]), OUTERMOST)
            return


def operators_in(frames: Sequence[Frame]) -> list[str]:
    """Innermost first."""
    calls = filter(None, (_OPERATOR_CALL.match(frame.function or "") for frame in frames))
    return [f"aten::{_OVERLOAD.sub('', call[1])}" for call in calls]


def _operator(held: HeldThread) -> str | None:
    return next(iter(operators_in(held.thread.frames)), None)


def _operator_calls(scene: Scene) -> list[tuple[HeldThread, str]]:
    """The crashed thread's. A worker has none, and works for a thread that has."""
    crashed = scene.threads[0]
    if operator := _operator(crashed):
        return [(crashed, operator)]
    if crashed.thread.python_frames or not depths_in(crashed, _LIBRARY):
        return []
    return [(held, operator) for held in scene.threads[1:] if (operator := _operator(held))][:_MOST_THREADS]


def _tensor_holding(reader: Reader, held: HeldThread, address: int) -> TensorInfo | None:
    try:
        pointers = stack_pointers(reader, stack_top(held), _SEARCHED_STACK)
    except Unreadable:
        return None
    tensors = valid(lambda pointer: tensor_at(reader, pointer, address), _with_referents(reader, pointers))
    return next(filter(holds_fault, tensors), None)


def _with_referents(reader: Reader, pointers: list[int]) -> Iterator[int]:
    """Arguments are passed as `const Tensor&`, which is a pointer to the pointer."""
    yield from pointers
    yield from valid(reader.word, pointers)
