"""Adds the Dynamo frontend's partition. The FX decoder, which runs earlier, has found the node being converted."""

from __future__ import annotations

from functools import partial

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.python_callers import has_frame, read_from_callers
from crashtriage.memory.reader import attempt
from crashtriage.memory.scene import Scene
from crashtriage.model.crash import Activity
from crashtriage.model.enums import Component, NodeRuntime, Phase
from crashtriage.runtimes.torch_tensorrt.node_names import split_node_name
from crashtriage.runtimes.torch_tensorrt.partitions import INTERPRETER_FRAME, current_conversion
from crashtriage.runtimes.torch_tensorrt.traced_origin import traced_origin


def decode(scene: Scene) -> None:
    if not has_frame(scene, INTERPRETER_FRAME):
        return
    crash = scene.crash
    try:
        conversion = read_from_callers(scene, current_conversion, repr)
    except Unreadable:
        scene.note_unreadable("Torch-TensorRT partition")
        return
    if conversion is None:
        return
    crash.segment = conversion.segment
    if conversion.node_name is None:
        return
    crash.activity = Activity(Phase.CONVERSION, component=Component.TORCH_TENSORRT)
    module, name = split_node_name(conversion.node_name)
    node = crash.node
    if node is None or node.runtime != NodeRuntime.FX or node.name != name:
        return
    node.module = module
    if node.source is None:
        read = partial(traced_origin, kind=node.kind, name=name)
        if origin := attempt(lambda: read_from_callers(scene, read, repr), None):
            node.module, node.call_chain = origin.module, origin.call_chain
            node.source, node.source_text = origin.source, origin.source_text
