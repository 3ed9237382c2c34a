"""Torch-TensorRT's SegmentedBlock. It has no vtable, so it is known by its shape."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from crashtriage.memory.protocols import StackFrame, Unreadable
from crashtriage.memory.reader import attempt, first_valid, require, valid
from crashtriage.model.crash import Segment
from crashtriage.runtimes.torchscript.ir import NODE, VALUE, Ir
from crashtriage.runtimes.torchscript.printing import cut_around_failure, listing, nested_nodes

_TARGETS = ("Torch", "TensorRT")
_VECTOR = 24
_SHAPES = 16
# From 1.3 on there is a vector each for min, opt and max shapes; before, one.
_SHAPE_NAMES = (("min", "opt", "max"), ("opt",))
_LARGEST_ID = 1_000_000  # merged segments never set theirs


class Block(NamedTuple):
    address: int
    shape_names: tuple[str, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    nodes: tuple[int, ...]
    graph: int


def block_at(ir: Ir, address: int) -> Block:
    reader = ir.reader
    require(reader.unpack("I", address + 8)[0] < len(_TARGETS))

    def with_layout(shape_names: tuple[str, ...]) -> Block:
        inputs = address + _SHAPES + _VECTOR * (len(shape_names) + 1)
        for index in range(len(shape_names)):
            reader.vector(address + _SHAPES + _VECTOR * index, _VECTOR)
        graph = reader.word(inputs + 3 * _VECTOR)
        ir.top_block(graph)
        values = reader.pointers(inputs, VALUE), reader.pointers(inputs + _VECTOR, VALUE)
        return Block(address, shape_names, *values, reader.pointers(inputs + 2 * _VECTOR, NODE), graph)

    return first_valid(with_layout, _SHAPE_NAMES)


def current_block(ir: Ir, frames: Sequence[StackFrame], node: int) -> tuple[Block, int]:
    """The segment being processed, and its own copy of `node` (or 0).

    Frames also hold stale pointers to other segments, so the node, then a register, settles which it is.
    """
    for frame in frames:
        if "torch_tensorrt::core::" not in (frame.function or "").partition("(")[0]:
            continue
        blocks = list(valid(lambda word: block_at(ir, word), ir.reader.frame_pointers(frame)))
        candidates = [(block, _originals(ir, block, node)) for block in blocks]
        matches = [
            (block, copies) for block, copies in candidates if copies or (node and ir.graph_of(node) == block.graph)
        ]
        if not matches and "SegmentedBlock" in (frame.function or ""):
            matches = candidates
        if len(matches) > 1:
            matches = [match for match in matches if match[0].address in frame.register_values()]
        if len(matches) == 1:
            block, originals = matches[0]
            return block, originals[0] if len(originals) == 1 else 0
    raise Unreadable


def _originals(ir: Ir, block: Block, node: int) -> list[int]:
    """The nodes of a segment that `node` may be a copy of."""

    def identity(candidate: int) -> tuple[object, ...]:
        return ir.kind(candidate), attempt(lambda: ir.source_range(candidate), None), ir.call_chain(candidate)

    def same_origin() -> list[int]:
        wanted = identity(node)
        found = [other for other in nested_nodes(ir, block.nodes) if ir.kind(other) == wanted[0]]
        return [other for other in found if identity(other) == wanted]

    return attempt(same_origin, []) if node else []


def describe_block(ir: Ir, block: Block, failing: int = 0, most_lines: int = 60) -> Segment:
    reader = ir.reader
    number, target = reader.unpack("QI", block.address)
    shapes = {}
    for index, name in enumerate(block.shape_names):
        shapes[name] = list(valid(reader.integers, reader.vector(block.address + _SHAPES + _VECTOR * index, _VECTOR)))
    lines = listing(ir, block.inputs, block.nodes, block.outputs, failing)
    return Segment(
        id=number if number < _LARGEST_ID else None,
        target=_TARGETS[target],
        node_count=len(block.nodes),
        input_count=len(block.inputs),
        output_count=len(block.outputs),
        inputs=[ir.declaration(value) for value in block.inputs],
        outputs=[ir.declaration(value) for value in block.outputs],
        shapes={name: found for name, found in shapes.items() if found},
        ir="\n".join(cut_around_failure(lines, most_lines)),
    )
