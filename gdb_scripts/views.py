"""How each type reads, given only its address."""

from __future__ import annotations

from typing import Callable

from crashtriage.model.crash import Segment
from crashtriage.runtimes.pytorch import tensors
from crashtriage.runtimes.torch_tensorrt import segments
from crashtriage.runtimes.torchscript import printing
from crashtriage.runtimes.torchscript.ir import NODE, VALUE, Ir
from crashtriage.runtimes.torchscript.ivalues import ivalue_text

_MOST_LINES = 400


def segment_text(segment: Segment) -> str:
    number = "" if segment.id is None else f" {segment.id}"
    counts = segment.counts()
    shapes = "".join(f"\n{name} shapes: {found}" for name, found in segment.shapes.items())
    return f"SegmentedBlock{number}: target {segment.target}, {counts}{shapes}\n{segment.ir}"


def _segment(ir: Ir, address: int) -> str:
    return segment_text(segments.describe_block(ir, segments.block_at(ir, address), most_lines=_MOST_LINES))


def _value(ir: Ir, address: int) -> str:
    producer = ir.producer(address)
    if ir.kind(producer) == "prim::Param":
        return f"{ir.declaration(address)}, an input of its block"
    line = printing.located_line(ir, producer)
    return line if len(ir.outputs(producer)) == 1 else f"{ir.name(address)} of {line}"


def _node(ir: Ir, address: int) -> str:
    ir.kind(address)
    return "\n".join(printing.node_lines(ir, address, depth=0))


VIEWS: dict[str, Callable[[Ir, int], str]] = {
    "torch_tensorrt::core::partitioning::SegmentedBlock": _segment,
    VALUE: _value,
    NODE: _node,
    "torch::jit::Graph": lambda ir, address: "\n".join(printing.graph_lines(ir, address)),
    "c10::IValue": lambda ir, address: ivalue_text(ir.reader, address),
    "at::Tensor": lambda ir, address: tensors.describe(tensors.tensor_at(ir.reader, ir.reader.word(address))),
}
