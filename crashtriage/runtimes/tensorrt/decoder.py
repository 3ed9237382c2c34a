"""Adds the node that TensorRT's ONNX parser was reading, or a layer near a crash in the builder, and the phase.

NVIDIA's licence forbids disassembly, so this reads only data: the names of classes, and strings.
"""

from __future__ import annotations

import re

from crashtriage.memory.protobuf import string_address, string_field
from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import Reader, first_valid, require, slots, valid
from crashtriage.memory.scene import Scene, StoppedThread
from crashtriage.memory.stacks import OUTERMOST, depths_in, register_pointers, stack_pointers, stack_top
from crashtriage.model.crash import Activity, Node
from crashtriage.model.enums import Component, NodeRuntime, Phase
from crashtriage.runtimes.onnxruntime.graph import OPERATOR_TYPE
from crashtriage.runtimes.tensorrt.builds import is_in_a_build

_PARSER = re.compile(r"lib(nv|tensorrt_)onnxparser")
# The parser labels each layer with its node: [ONNX Layer: /level3/Div]
_LAYER_LABEL = re.compile(r"\[ONNX Layer: (.{1,300}?)\](?!\w|/)")
_BUILDERS_STACK, _PARSERS_STACK = 8 << 10, 32 << 10
_LABEL_REACH = 96  # from the start of an object; beyond it come the labels of its neighbours


def decode(scene: Scene) -> None:
    crashed, reader = scene.threads[0], scene.new_reader()
    if depths := depths_in(crashed, _PARSER):
        scene.crash.activity = Activity(Phase.PARSING, component=Component.ONNX_PARSER)
        _add_parsed_node(scene, reader, depths)
    elif is_in_a_build(scene, reader):
        scene.crash.activity = Activity(Phase.ENGINE_BUILD, component=Component.TENSORRT)
        for node in valid(lambda address: _labelled_layer(reader, address), _nearby(reader, crashed, _BUILDERS_STACK)):
            scene.offer_node(node, OUTERMOST)
            return


def _nearby(reader: Reader, held: StoppedThread, size: int) -> list[int]:
    try:
        return stack_pointers(reader, stack_top(held), size)
    except Unreadable:
        return []


def _add_parsed_node(scene: Scene, reader: Reader, depths: list[int]) -> None:
    """The nearest NodeProto. Those of earlier nodes lie further out on the stack."""
    crashed = scene.threads[0]
    in_registers = list(register_pointers(crashed, depths))
    pointers = [*in_registers, *_nearby(reader, crashed, _PARSERS_STACK)]
    messages = (pointer for pointer in pointers if reader.class_of(pointer).endswith("::NodeProto"))
    for message, name_field in valid(lambda message: (message, _name_field(reader, message)), messages):
        name, kind = string_field(reader, name_field), string_field(reader, name_field + 8)
        # For as long as the parser works on a node, it also keeps a reference to the node's type.
        is_certain = message in in_registers or string_address(reader, name_field + 8) in pointers
        node = Node(kind, runtime=NodeRuntime.ONNX, name=name or None, suspected=not is_certain)
        scene.offer_node(node, depths[0] if is_certain else OUTERMOST)
        return


def _name_field(reader: Reader, message: int) -> int:
    """After a NodeProto's lists come its name and its type."""

    def checked(slot: int) -> int:
        string_field(reader, slot)
        require(OPERATOR_TYPE.fullmatch(string_field(reader, slot + 8)))
        return slot

    return first_valid(checked, slots(message, 48, 200))


def _labelled_layer(reader: Reader, address: int) -> Node:
    labels = filter(None, map(_LAYER_LABEL.match, valid(reader.string, slots(address, 0, _LABEL_REACH))))
    for label in labels:
        return Node("layer", runtime=NodeRuntime.TENSORRT, name=label[1], suspected=True)
    raise Unreadable
