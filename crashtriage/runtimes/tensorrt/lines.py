"""TensorRT in text: its errors, the layers that its log names, and trtexec's banner."""

from crashtriage.model.crash import Crash, Node
from crashtriage.model.enums import NodeRuntime
from crashtriage.runtimes.tensorrt import errors, parser_errors
from crashtriage.runtimes.tensorrt.banner import add_context
from crashtriage.runtimes.tensorrt.named_layers import layer_in
from crashtriage.runtimes.tensorrt.steps import STEP_READERS
from crashtriage.text.hooks import Surroundings
from crashtriage.text.patterns import lazy

__all__ = ["LINE_PARSERS", "STACK_PARSERS", "STEP_READERS", "add_context", "amend"]

STACK_PARSERS = parser_errors.PARSERS
LINE_PARSERS = errors.PARSERS
_PLUGIN = lazy(r"(?:could not find plugin:?|No importer registered for op:) (\w+)")


def amend(crash: Crash, around: Surroundings) -> None:
    thrown = crash.exception
    if thrown is None or not thrown.message or thrown.type not in (errors.ERROR_TYPE, parser_errors.ERROR_TYPE):
        return
    layer = layer_in(thrown.message, around.before)
    # The parser notices a bad layer only when a later node asks for its shape.
    is_another = layer and crash.node and crash.node.runtime == NodeRuntime.ONNX and layer.name != crash.node.name
    if crash.node is None or (is_another and layer and layer.kind != "layer" and "Unnamed" not in (layer.name or "")):
        crash.node = layer
    if crash.node is None and (plugin := _PLUGIN.search(thrown.message)):
        crash.node = Node(plugin[1], runtime=NodeRuntime.ONNX)
