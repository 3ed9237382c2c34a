"""The node that Torch-TensorRT's converter is working on."""

from __future__ import annotations

import re
from typing import Sequence

from crashtriage.memory.protocols import StackFrame, Unreadable
from crashtriage.runtimes.torchscript.ir import NODE, Ir

_CONVERTS_A_NODE = re.compile(r"torch_tensorrt::core::conversion::(AddLayer|EvaluateNode)\b")


def converter_frame(frames: Sequence[StackFrame]) -> int | None:
    return next((index for index, frame in enumerate(frames) if _CONVERTS_A_NODE.match(frame.function or "")), None)


def converting_node(ir: Ir, frames: Sequence[StackFrame], index: int) -> int:
    """A frame also holds the producers of its inputs, and stale nodes. The right one is its caller's too."""
    own, *callers = (
        {word for word in ir.reader.frame_pointers(frame) if ir.reader.is_a(word, NODE)}
        for frame in frames[index : index + 2]
    )
    own = {node for node in own if ir.kind(node) not in ("prim::Param", "prim::Return")}
    in_registers = {word for frame in frames[index : index + 2] for word in frame.register_values()}
    shared = own.intersection(*callers)
    for candidates in (shared, shared & in_registers, own if not shared else set()):
        if len(candidates) == 1:
            return next(iter(candidates))
    raise Unreadable
