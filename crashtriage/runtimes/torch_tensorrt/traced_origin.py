"""Under `torch.compile`, Torch-TensorRT lowers Dynamo's graph without keeping where its nodes were made.

Both graphs are still in memory. If they use an operator equally often, its uses correspond in order.
"""

from __future__ import annotations

import re
from typing import Sequence

from crashtriage.memory.python_calls import Call
from crashtriage.memory.python_objects import PyObject
from crashtriage.model.crash import Node
from crashtriage.runtimes.fx import graphs
from crashtriage.runtimes.fx.nodes import describe_node

# What the model calls, where the operator has another name.
_SPELLINGS = {
    "convolution": r"conv(olution|(_transpose)?\dd)",
    "add": "i?add",
    "sub": "i?sub",
    "mul": "i?mul",
    "div": "div|i?truediv",
    "_softmax": "softmax",
    "_log_softmax": "log_softmax",
    "native_layer_norm": "layer_norm",
    "native_group_norm": "group_norm",
    "_native_batch_norm_legit_no_training": "batch_norm",
}


def traced_origin(calls: Sequence[Call], kind: str, name: str) -> Node | None:
    """Dynamo's node that became the node of this operator and name."""
    lowered = _graph_of(calls, "torch_tensorrt/dynamo/_compiler.py", "compile_module")
    traced = _graph_of(calls, "torch/_dynamo/output_graph.py", "call_user_compiler")
    if lowered is None or traced is None or kind.count(".") != 2:
        return None
    library, operator, _ = kind.split(".")
    uses = graphs.calls_to(lowered, re.compile(re.escape(f"{library}.{operator}.") + r"\w+"))
    spelling = _SPELLINGS.get(operator, re.escape(operator))
    origins = graphs.calls_to(traced, re.compile(rf"(.*\.)?({spelling})_?(\.default)?"))
    names = [use["name"].text() for use in uses]
    if len(uses) != len(origins) or name not in names:
        return None
    return describe_node(origins[names.index(name)])


def _graph_of(calls: Sequence[Call], file_ending: str, function: str) -> PyObject | None:
    return next((call["gm"]["_graph"] for call in calls if call.is_in(file_ending, function)), None)
