"""The FX node that a thread is at, in an Interpreter or in a GraphModule's generated `forward`."""

from __future__ import annotations

import re
from typing import Callable, Iterator, NamedTuple, Sequence

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.python_calls import Call
from crashtriage.memory.python_objects import PyObject
from crashtriage.memory.reader import attempt, require
from crashtriage.model.crash import Node
from crashtriage.runtimes.fx.nodes import describe_node, operands, traced_value
from crashtriage.runtimes.fx.values import is_node

_INTERPRETER = "torch/fx/interpreter.py"
# <eval_with_key>.9, or with the profiler's metadata, fx_generated__HASH.py
_GENERATED_FILE = r"^(?:<eval_with_key>|fx_generated_+\w{16,}\.py)"
FX_FRAME = re.compile(rf"torch/fx/interpreter\.py:(?:run|run_node)$|{_GENERATED_FILE}.*:forward$")
_ASSIGNED_NAME = re.compile(r"\s+(\w+)(?: ?:[^=]+)? = ")  # `    div_1 = torch.ops...` or `    div_1 : Tensor = ...`
_FARTHEST_SEARCH = 5000


class Running(NamedTuple):
    node: Node
    call_index: int


def running_node(calls: Sequence[Call], fault_address: int | None = None) -> Running | None:
    """The innermost one. A node that calls a subgraph yields to the subgraph's own."""
    for index, call in enumerate(calls):
        if not FX_FRAME.search(f"{call.file}:{call.function}"):
            continue
        found = interpreted_node(call) if call.file.endswith(_INTERPRETER) else _generated_node(call)
        if found:
            return Running(_described(found, _values_in(call), fault_address), index)
    return None


def _described(node: PyObject, value_of: Callable[[PyObject], PyObject | None], fault_address: int | None) -> Node:
    described = describe_node(node)
    described.tensors = attempt(lambda: operands(node, value_of, fault_address), [])
    # An interpreter that translates the graph holds no tensors, but tracing left their shapes.
    described.tensors = described.tensors or attempt(lambda: operands(node, traced_value, None), [])
    return described


def _values_in(call: Call) -> Callable[[PyObject], PyObject | None]:
    if call.file.endswith(_INTERPRETER):
        return lambda node: call["self"]["env"].table().by_identity(node)
    return lambda node: call.get(node["name"].text())


def interpreted_node(call: Call) -> PyObject | None:
    """`call` is `Interpreter.run_node`, or `run` for a subclass that replaces it."""
    return call.get("n" if call.function == "run_node" else "node")


def _generated_node(call: Call) -> PyObject | None:
    module = call["self"]
    lines = module["_code"].text().split("\n")
    require(0 < call.line <= len(lines))
    assigned = _ASSIGNED_NAME.match(lines[call.line - 1])
    if assigned is None:
        return None
    name = assigned[1]
    # This has each node that the graph ever held, in the order of their making.
    made = module["_graph"]["_graph_namespace"]["_obj_to_name"].table().keys
    for index in _outwards_from(call.line, len(made) - (len(lines) - call.line)):
        if 0 <= index < len(made) and made[index] and _is_named(call.heap.at(made[index]), name):
            return call.heap.at(made[index])
    raise Unreadable


def _outwards_from(*guesses: int) -> Iterator[int]:
    """Code has a line for each node, so the node is about as far from the start, or the end, as its line is."""
    for distance in range(_FARTHEST_SEARCH):
        for guess in guesses:
            yield guess + distance
            yield guess - distance - 1


def _is_named(node: PyObject, name: str) -> bool:
    return is_node(node) and node["name"].text() == name and node["_next"]["_prev"] == node
