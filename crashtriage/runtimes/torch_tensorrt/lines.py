"""Torch-TensorRT in text: the node being converted, the settings of a compile, and a segment that gdb printed."""

from crashtriage.model.crash import Crash, Layer, Node
from crashtriage.model.enums import Component, NodeRuntime, Phase
from crashtriage.runtimes.torch_tensorrt.dynamo_log import add_partition
from crashtriage.runtimes.torch_tensorrt.node_names import split_node_name
from crashtriage.runtimes.torch_tensorrt.segment_dump import STACK_PARSERS, segment_in
from crashtriage.runtimes.torch_tensorrt.settings import add_context
from crashtriage.runtimes.torchscript.lines import node_in
from crashtriage.text.activity import Progress
from crashtriage.text.hooks import Surroundings
from crashtriage.text.patterns import lazy

__all__ = ["STACK_PARSERS", "STEP_READERS", "add_context", "amend"]

_FX_NODE = lazy(r"Converting node (\S+) \(kind: ([\w.]+)")  # Converting node /erf (kind: aten.erf.default, args: ...
_UNSUPPORTED = lazy(r"Conversion of function [\w.]*?(\w+::\w+|\w+) not currently supported")
_OWN_BACKEND = lazy(r"backend='\w*tensorrt\w*' raised")
# Its logger serves the builder too, so only calls that define the network show the conversion.
_WHILE_CONVERTING = lazy(r"TensorRT Conversion Context\]\W{1,3}(?:ITensor|INetworkDefinition|I\w+Layer)::")


def _read_node(progress: Progress, line: str, earlier: list[str]) -> None:
    match = _FX_NODE.search(line)
    if match:
        module, name = split_node_name(match[1])
        progress.node = Node(match[2], runtime=NodeRuntime.FX, name=name, module=module)
        progress.activity.layer_groups = [[Layer(match[1], match[2])]]
    elif node := node_in(line):
        progress.node = node
        progress.activity.layer_groups = [[Layer(node.ir or node.kind, node.kind)]]


def amend(crash: Crash, around: Surroundings) -> None:
    # A dump stands between two crashes of one text, and only one of them may be Torch-TensorRT's.
    if not crash.frames or any("torch" in (frame.function or "") for frame in crash.frames):
        crash.segment = crash.segment or segment_in(around.text)
    add_partition(crash, around)
    if crash.node is None and crash.exception and (refused := _UNSUPPORTED.match(crash.exception.message or "")):
        crash.node = Node(refused[1].replace("::", "."), runtime=NodeRuntime.FX)
    if crash.exception and any(map(_OWN_BACKEND.search, around.lines_with("BackendCompilerFailed"))):
        crash.activity.component = crash.activity.component or Component.TORCH_TENSORRT
    if crash.exception and not crash.activity.phase and _was_converting(crash, around):
        crash.activity.phase = Phase.CONVERSION
        crash.activity.component = crash.activity.component or Component.TORCH_TENSORRT


def _was_converting(crash: Crash, around: Surroundings) -> bool:
    if any(map(_WHILE_CONVERTING.search, around.own[:1])):
        return True
    in_a_converter = any("/torch_tensorrt/dynamo/conversion/" in frame.file for frame in crash.python_frames)
    # Its interpreter adds the argument `_itensor_to_tensor_meta` to every node that it converts.
    return "While executing %" in around.text and (in_a_converter or "_itensor_to_tensor_meta" in around.text)


STEP_READERS = {"torch node": _read_node}
