"""Adds the tensor that holds the fault address, and the operator that was given it."""

from __future__ import annotations

import re
from typing import Iterator, NamedTuple, Sequence

from crashtriage.memory.protocols import StackFrame, Unreadable
from crashtriage.memory.reader import Reader, valid
from crashtriage.memory.scene import Scene, StoppedThread
from crashtriage.memory.stacks import OUTERMOST, depths_in, stack_pointers, stack_top
from crashtriage.model.crash import Frame, Node, TensorInfo
from crashtriage.runtimes.pytorch.tensors import holds_fault, tensor_at

_LIBRARY = re.compile(r"libtorch")
# The dispatcher's entry for an operator, with its overload: at::_ops::mul_Tensor::call(at::Tensor const&, ...)
_OPERATOR_CALL = re.compile(r"at::_ops::(\w+)::(?:call|redispatch)\(")
# An overload is mostly told from the operator's name by a capital letter: mul_Tensor, sum_dim_IntList, mm_out.
_OVERLOAD = re.compile(r"(_dim|_out|_int|_self)?(_[A-Z]\w*)?$")
_SEARCHED_STACK = 24 << 10
_MOST_THREADS = 3


class _Call(NamedTuple):
    operator: str
    held: StoppedThread
    entry: StackFrame


def decode(scene: Scene) -> None:
    crash = scene.crash
    if crash.signal not in ("SIGSEGV", "SIGBUS") or crash.fault.address is None:
        return
    if crash.node and any(map(holds_fault, crash.node.tensors)):
        return
    reader = scene.new_reader()
    for call in _operator_calls(scene):
        tensor = _tensor_holding(reader, call, crash.fault.address)
        if tensor is None:
            continue
        if crash.node:
            crash.node.tensors.append(tensor)
        else:
            scene.offer_node(Node(call.operator, tensors=[tensor]), OUTERMOST)
        return


def operators_in(frames: Sequence[Frame | StackFrame]) -> list[str]:
    """Innermost first."""
    calls = filter(None, (_OPERATOR_CALL.match(frame.function or "") for frame in frames))
    return [f"aten::{_OVERLOAD.sub('', call[1])}" for call in calls]


def _innermost_call(held: StoppedThread) -> _Call | None:
    for frame in held.stack:
        if operators := operators_in([frame]):
            return _Call(operators[0], held, frame)
    return None


def _operator_calls(scene: Scene) -> list[_Call]:
    """The crashed thread's. A worker has none, and works for a thread that has."""
    crashed = scene.threads[0]
    if call := _innermost_call(crashed):
        return [call]
    if crashed.thread.python_frames or not depths_in(crashed, _LIBRARY):
        return []
    return list(filter(None, map(_innermost_call, scene.threads[1:])))[:_MOST_THREADS]


def _tensor_holding(reader: Reader, call: _Call, address: int) -> TensorInfo | None:
    """It looks on both sides of the operator's entry, as a kernel may keep a large buffer further in."""
    try:
        start = max(stack_top(call.held), call.entry.stack_range()[0] - _SEARCHED_STACK // 2)
    except Unreadable:
        return None
    pointers = _with_referents(reader, stack_pointers(reader, start, _SEARCHED_STACK))
    return next(filter(holds_fault, valid(lambda pointer: tensor_at(reader, pointer, address), pointers)), None)


def _with_referents(reader: Reader, pointers: list[int]) -> Iterator[int]:
    """Arguments are passed as `const Tensor&`, which is a pointer to the pointer."""
    yield from pointers
    yield from valid(reader.word, pointers)
