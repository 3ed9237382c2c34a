"""Describe one `torch.fx.Node`. Only it and its neighbours are read, so the size of its graph costs nothing."""

from __future__ import annotations

from typing import Callable

from crashtriage.memory.python_objects import PyObject
from crashtriage.memory.reader import attempt, require, valid
from crashtriage.model.crash import Node, TensorInfo
from crashtriage.model.enums import NodeRuntime
from crashtriage.runtimes.fx import origins
from crashtriage.runtimes.fx.values import MOST_ITEMS, function_name, is_node, tensors_in, written, written_items

CALLS = ("call_function", "call_method", "call_module")
_OPS = (*CALLS, "placeholder", "get_attr", "output")
_MOST_NEIGHBOURS, _DEEPEST_MODULE = 6, 64


def describe_node(node: PyObject) -> Node:
    require(is_node(node))
    described = Node(kind_of(node), runtime=NodeRuntime.FX, name=node["name"].text())
    described.ir = attempt(lambda: line_of(node), None)
    described.module = attempt(lambda: module_of(node), None)
    origins.add_source(described, attempt(lambda: origins.model_places(node["meta"].table()["stack_trace"].text()), []))
    described.neighbours = attempt(lambda: _neighbours(node), [])
    return described


def _neighbours(node: PyObject) -> list[str]:
    others = [*related(node, "_input_nodes", _MOST_NEIGHBOURS), *related(node, "users", _MOST_NEIGHBOURS)]
    return list(valid(line_of, others))


def related(node: PyObject, relation: str, most: int) -> list[PyObject]:
    """`relation` is `_input_nodes` or `users`."""
    return [other for other, _ in node[relation].table().items(most)]


def op_of(node: PyObject) -> str | None:
    return node.heap.key_text(node["op"].address)


def kind_of(node: PyObject) -> str:
    op = op_of(node) or ""
    require(op in _OPS)
    if op == "call_function":
        return function_name(node["target"])
    if op == "call_method":
        return node["target"].text()
    if op == "call_module":
        return attempt(lambda: _called_module(node).type_name, op)
    return op


def _called_module(node: PyObject) -> PyObject:
    module = node["graph"]["_owning_module"]
    for name in node["target"].text().split(".")[:_DEEPEST_MODULE]:
        module = module["_modules"].table()[name]
    return module


def line_of(node: PyObject) -> str:
    """As in `%mul_2 = aten.mul.Tensor(%relu_2, %gain)`."""
    op = op_of(node)
    if op == "output":
        return f"return ({written_items(node['_args'])})"
    if op not in CALLS:
        return f"%{node['name'].text()} = {op}[target={node['target'].text()}]()"
    arguments = [written_items(node["_args"])]
    arguments += [f"{key.text()}={written(value)}" for key, value in node["_kwargs"].table().items(MOST_ITEMS)]
    return f"%{node['name'].text()} = {kind_of(node)}({', '.join(filter(None, arguments))})"


def module_of(node: PyObject) -> str | None:
    stack = node["meta"].table().get("nn_module_stack")
    entries = stack.table().items(_DEEPEST_MODULE) if stack else []
    if not entries:
        return node["target"].text() if op_of(node) == "call_module" else None
    key, value = entries[-1]
    # The value is the path and the class, except in old releases of the symbolic tracer.
    return origins.module_path(value.item(0).text() if value.is_sequence else key.text())


def operands(node: PyObject, value_of: Callable[[PyObject], PyObject | None], fault: int | None) -> list[TensorInfo]:
    """The tensors that the node was given, and those of the module that it calls."""
    values = [(f"%{source['name'].text()}", value_of(source)) for source in related(node, "_input_nodes", MOST_ITEMS)]
    if op_of(node) == "call_module":
        values += attempt(lambda: _own_tensors(node), [])
    return [tensor for name, value in values if value for tensor in tensors_in(name, value, fault)][:MOST_ITEMS]


def _own_tensors(node: PyObject) -> list[tuple[str, PyObject]]:
    module, path = _called_module(node), node["target"].text()
    entries = [entry for kind in ("_parameters", "_buffers") for entry in module[kind].table().items(MOST_ITEMS)]
    return [(f"{path}.{name.text()}", value) for name, value in entries]


def traced_value(node: PyObject) -> PyObject | None:
    """The fake tensor that tracing gave the node."""
    return node["meta"].table().get("val")
