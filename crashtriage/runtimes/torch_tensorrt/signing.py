"""Ids for crashes under the Dynamo frontend, whose Python frames are much the same for every bug."""

from crashtriage.model.crash import Crash, PythonFrame
from crashtriage.model.enums import Component, Kind, NodeRuntime
from crashtriage.signature.components import find_component
from crashtriage.signature.evidence import PYTHON_FRAMES, Evidence, Scheme
from crashtriage.signature.stack import StackReading
from crashtriage.signature.stackless import all_evidence

CONVERTER = Scheme(b"the converter's operator", "the operator being converted and the native frames")
ANY_BUILD = Scheme(b"", "every crash in the builder has these Python frames")
_BELOW_A_CONVERTER = (Component.TENSORRT, Component.MYELIN, Component.TORCH, Component.CUDA)


def converter_call(crash: Crash) -> PythonFrame | None:
    """The converter itself, which the interpreter calls."""
    for callee, caller in zip(crash.python_frames, crash.python_frames[1:], strict=False):
        if caller.file.endswith("_TRTInterpreter.py") and caller.function.startswith("call_"):
            return callee
    return None


def evidence(crash: Crash, stack: StackReading) -> Evidence | None:
    if crash.kind != Kind.CRASH:
        return None
    return _in_a_converter(crash, stack) or _in_the_builder_unseen(crash)


def _in_the_builder_unseen(crash: Crash) -> Evidence | None:
    """Every crash in TensorRT's builder has these same Python frames."""
    if crash.frames or not crash.python_frames:
        return None
    top = crash.python_frames[0]
    if not top.file.endswith("_TRTInterpreter.py") or top.function != "run":
        return None
    if any(found.scheme != PYTHON_FRAMES for found in all_evidence(crash)):
        return None
    return Evidence(ANY_BUILD, [], "TensorRT's builder", component=Component.TENSORRT)


def _in_a_converter(crash: Crash, stack: StackReading) -> Evidence | None:
    """Converters share their helpers, so the operator counts too."""
    node = crash.node
    if node is None or node.runtime != NodeRuntime.FX or converter_call(crash) is None:
        return None
    component = find_component(crash, stack)
    if component not in _BELOW_A_CONVERTER:
        component = Component.TORCH_TENSORRT
    tokens = stack.tokens or [crash.python_frames[0].function]
    return Evidence(CONVERTER, [node.kind, *tokens], f"the converter of {node.kind}", component=component)
