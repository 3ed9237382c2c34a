"""The TorchScript node and the segment that one thread works on. Reports and gdb's commands both start here."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Sequence

from crashtriage.memory.protocols import StackFrame, Unreadable
from crashtriage.memory.reader import Reader, attempt
from crashtriage.model.crash import Node, Segment
from crashtriage.runtimes.torch_tensorrt.converter import converter_frame, converting_node
from crashtriage.runtimes.torch_tensorrt.segments import current_block, describe_block
from crashtriage.runtimes.torchscript import interpreter
from crashtriage.runtimes.torchscript.ir import Ir
from crashtriage.runtimes.torchscript.printing import describe_node


@dataclass
class Findings:
    node: Node | None = None
    depth: int = 0  # of the frame that works on the node
    segment: Segment | None = None
    unreadable: list[str] = field(default_factory=list)  # what the stack shows to exist, but failed validation


def examine(reader: Reader, frames: Sequence[StackFrame], fault_address: int | None = None) -> Findings:
    findings, ir = Findings(), Ir(reader)
    running, converting = interpreter.interpreter_frames(frames), converter_frame(frames)
    node = original = 0
    try:
        if running:
            findings.depth = next(index for index, frame in enumerate(frames) if frame is running[0])
            node = interpreter.running_node(ir, running)
        elif converting is not None:
            findings.depth = converting
            node = converting_node(ir, frames, converting)
        findings.node = describe_node(ir, node) if node else None
    except Unreadable:
        findings.unreadable.append("TorchScript node")
    try:
        block, original = current_block(ir, frames, node)
        if original and findings.node:
            # The interpreter runs a renumbered copy; the segment's own names are the ones in the user's logs.
            findings.node = describe_node(ir, original)
        findings.segment = describe_block(ir, block, original)
    except Unreadable:
        if any("SegmentedBlock" in (frame.function or "") for frame in frames):
            findings.unreadable.append("segment")
    if running and findings.node:
        findings.node.tensors = attempt(
            lambda: interpreter.operands(ir, node, running, original or node, fault_address), []
        )
    return findings
