"""The partition that the Dynamo frontend is turning into an engine. Its `TRTInterpreter` walks an FX graph."""

from __future__ import annotations

import re
from typing import NamedTuple, Sequence

from crashtriage.memory.python_calls import Call
from crashtriage.memory.python_objects import Flag, PyObject
from crashtriage.memory.reader import attempt
from crashtriage.model.crash import Segment
from crashtriage.runtimes.fx import graphs
from crashtriage.runtimes.fx.nodes import op_of, related
from crashtriage.runtimes.fx.values import MOST_ITEMS

_INTERPRETER = "/dynamo/conversion/_TRTInterpreter.py"
INTERPRETER_FRAME = re.compile(re.escape(f"{_INTERPRETER}:run"))
_PROFILE = ("min", "opt", "max")


class Conversion(NamedTuple):
    segment: Segment
    node_name: str | None  # with its module before it: head/erf


def current_conversion(calls: Sequence[Call]) -> Conversion | None:
    running = [call for call in calls if call.is_in(_INTERPRETER, "run", "run_node")]
    if not running:
        return None
    interpreter = running[0]["self"]
    is_at_a_node = running[0].function == "run_node"
    segment = _describe(interpreter, running[0]["n"] if is_at_a_node else None)
    for call in calls:
        if call.is_in("/dynamo/conversion/_conversion.py", "convert_module"):
            segment.name = call["name"].text() or None
    return Conversion(segment, interpreter["_cur_node_name"].text() if is_at_a_node else None)


def _describe(interpreter: PyObject, failing: PyObject | None) -> Segment:
    graph = interpreter["module"]["_graph"]
    root, specifications = graph["_root"], interpreter["input_specs"]
    inputs = [node for node in graphs.walk(root) if op_of(node) == "placeholder"]
    return Segment(
        target="TensorRT",
        node_count=graph["_len"].integer(),
        input_count=specifications.length(),
        output_count=root["_prev"]["_input_nodes"].length(),
        inputs=[f"%{node['name'].text()}" for node in inputs][:MOST_ITEMS],
        outputs=[f"%{node['name'].text()}" for node in related(root["_prev"], "_input_nodes", MOST_ITEMS)],
        shapes=attempt(lambda: _shapes(specifications.items(MOST_ITEMS)), {}),
        ir=attempt(lambda: graphs.listing(graph, failing), None),
        operators=attempt(lambda: graphs.operators(graph), []),
    )


def _shapes(specifications: list[PyObject]) -> dict[str, list[list[int]]]:
    """An `Input` has one shape, or a dictionary with the three of a profile."""
    shapes = [specification["shape"] for specification in specifications]
    if not any(shape.has(Flag.DICT) for shape in shapes):
        return {"opt": [_sizes(shape) for shape in shapes]}
    return {
        name: [_sizes(shape.table()[f"{name}_shape"] if shape.has(Flag.DICT) else shape) for shape in shapes]
        for name in _PROFILE
    }


def _sizes(shape: PyObject) -> list[int]:
    return [size.integer() for size in shape.items(64)]
