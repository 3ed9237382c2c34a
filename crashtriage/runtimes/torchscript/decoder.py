"""Adds the TorchScript node that was running or being converted, and its Torch-TensorRT segment."""

from __future__ import annotations

from crashtriage.memory.scene import Scene
from crashtriage.runtimes.torchscript.findings import examine


def decode(scene: Scene) -> None:
    findings = examine(scene.new_reader(), scene.stack, scene.crash.fault.address)
    if findings.node:
        scene.offer_node(findings.node, findings.depth)
    if findings.segment:
        scene.crash.segment = findings.segment
    for part in findings.unreadable:
        scene.note_unreadable(part)
