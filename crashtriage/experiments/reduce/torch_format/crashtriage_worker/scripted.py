"""Cut the `forward` of a TorchScript module.

Its graph is first flattened: calls are inlined, weights become inputs after the model's own, and other attributes
become constants. An `if` or a loop counts as one operator.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

import torch

from .common import Cut, copied, recorded_inputs
from .small_module import SmallModule, module_with

# These only prepare arguments, and go when their last reader does.
_GLUE = ("prim::Constant", "prim::ListConstruct", "prim::TupleConstruct")
_PLACE = re.compile(r'File "([^"]+)", line (\d+)|^(\S+)\((\d+)\): ')  # as scripting and as tracing write it


class Scripted:
    def __init__(self, path: str, inputs_path: str) -> None:
        self._module, self._inputs_path = torch.jit.load(path), inputs_path
        arguments = self._module.forward.schema.arguments[1:]
        self._names = [argument.name for argument in arguments]
        self._parameters = [_parameter(argument) for argument in arguments]
        self._graph = self._module.inlined_graph.copy()
        self._weights: dict[str, Any] = {}
        self._flatten()
        _name_values(self._graph)

    def _flatten(self) -> None:
        graph = self._graph
        this = next(graph.inputs())
        objects, finished = {this.unique(): self._module._c}, []
        for node in list(_all_nodes(graph)):
            if node.kind() == "prim::GetAttr" and node.input().unique() in objects:
                value = objects[node.input().unique()].getattr(node.s("name"))
                if isinstance(value, torch._C.ScriptModule):
                    objects[node.output().unique()] = value
                else:
                    _replace(graph, node.output(), value, self._weights)
            elif node.kind() == "prim::Constant" and _is_tensor(node.output()):
                _replace(graph, node.output(), node.output().toIValue(), self._weights)
            elif node.kind() != "prim::SetAttr" or node.inputsAt(0).unique() not in objects:
                continue
            finished.append(node)
        for node in reversed(finished):
            if node.hasUses():
                raise ValueError(f"a submodule is used as a value, which cannot be inlined: {node.s('name')}")
            node.destroy()
        graph.eraseInput(0)

    def write_harmless(self, path: str) -> None:
        module_with({}, f"def forward({', '.join(['self', *self._parameters])}):\n    return 0\n").save(path)

    def write_recorder(self, path: str) -> None:
        """TorchScript files hold no inputs. This model saves those that it gets, and then calls the real one."""
        names = ", ".join(self._names)
        source = (
            f"def forward({', '.join(['self', *self._parameters])}):\n"
            f"    torch.save(({names}{',' if names else ''}), {self._inputs_path!r})\n"
            f"    return self.inner.forward({names})\n"
        )
        module_with({"inner": self._module}, source).save(path)

    def _inputs(self) -> tuple[Any, ...] | None:
        return recorded_inputs(self._inputs_path) if self._names else ()

    def describe(self) -> dict[str, Any]:
        operators = [
            {
                "name": next((value.debugName() for value in node.outputs()), node.kind()),
                "kind": node.kind(),
                "reads": list(dict.fromkeys(_reads(node))),
                "makes": [value.debugName() for value in node.outputs()],
                "line": _line(node),
            }
            for node in _operators(self._graph)
        ]
        inputs = [value.debugName() for value in self._graph.inputs()][: len(self._names)]
        return {"operators": operators, "inputs": inputs, "uncuttable": []}

    def types(self) -> dict[str, str]:
        """The graph has no shapes, so the model is run for them."""
        graph = self._graph.copy()
        values = [*list(graph.inputs())[: len(self._names)], *(v for node in _operators(graph) for v in node.outputs())]
        tensors = list(filter(_is_tensor, values))
        facts = []
        for value in tensors:
            following = next(graph.nodes()) if value.node().kind() == "prim::Param" else value.node()
            for query in ("prim::dtype", "aten::size"):
                facts.append(graph.insert(query, [value]))
                facts[-1].node().moveAfter(following)
        graph.eraseOutput(0)
        found = self._run(graph, facts)
        return {value.debugName(): str(found[2 * place : 2 * place + 2]) for place, value in enumerate(tensors)}

    def _run(self, graph: Any, results: list[Any]) -> list[Any]:
        """`graph` has no output yet."""
        inputs = self._inputs()
        if inputs is None:
            raise ValueError("the command never called the model, so its inputs are unknown")
        graph.registerOutput(_tuple_of(graph, results))
        weights = [weight if weight.requires_grad else copied(weight) for weight in self._weights.values()]
        with torch.no_grad(), torch.jit.optimized_execution(False):
            return list(torch._C._create_function_from_graph("values", graph)(*inputs, *weights))

    def _real_values(self, cut: Cut) -> list[Any]:
        """Each as its first reader gets it. The model runs only up to the last of those readers."""
        graph = self._graph.copy()
        operators, values = _operators(graph), _values(graph)
        readers: dict[str, int] = {}
        for index in cut.kept:
            for name in _reads(operators[index]):
                readers.setdefault(name, index)
        results = []
        for name in cut.loose:
            with graph.insert_point_guard(operators[readers[name]]):
                results.append(
                    graph.insert("aten::clone", [values[name]]) if _is_tensor(values[name]) else values[name]
                )
        last_reader = operators[max(readers[name] for name in cut.loose)]
        graph.eraseOutput(0)
        for node in reversed(list(graph.nodes())):
            is_last = node == last_reader
            node.destroy()
            if is_last:
                break
        return self._run(graph, results)

    def small(self, cut: Cut) -> SmallModule:
        graph, weights = self._graph.copy(), dict(self._weights)
        operators, values = _operators(graph), _values(graph)
        kept = [operators[index] for index in cut.kept]
        returned = set(_reads(graph.return_node()))
        graph.eraseOutput(0)
        for name, replacement in cut.bypasses.items():
            values[name].replaceAllUsesWith(values[replacement])
        for name, value in zip(cut.loose, self._real_values(cut) if cut.loose else ()):
            _replace(graph, values[name], value, weights)
        _destroy_all_but(graph, kept)
        results: list[Any] = []
        for node in kept:
            own = [value for value in node.outputs() if value.debugName() in returned]
            results += own if own or node.hasUses() else node.outputs()
        graph.registerOutput(results[0] if len(results) == 1 else _tuple_of(graph, results))
        used = self._without_unread_weights(graph, weights)
        return SmallModule(graph, used, self._names, self._parameters, self._inputs())

    def _without_unread_weights(self, graph: Any, weights: dict[str, Any]) -> dict[str, Any]:
        inputs = list(enumerate(graph.inputs()))[len(self._names) :]
        used = {name: weights[name] for name, (_, value) in zip(weights, inputs) if value.uses()}
        for place, value in reversed(inputs):
            if not value.uses():
                graph.eraseInput(place)
        return used


def _name_values(graph: Any) -> None:
    """Numbers change when a graph is copied, and names do not."""
    for node in graph.nodes():
        for value in node.outputs():
            if value.debugName().isdecimal():
                value.setDebugName(f"{node.kind().rpartition('::')[2].strip('_').lower()}_{value.debugName()}")


def _parameter(argument: Any) -> str:
    text = f"{argument.name}: {argument.type.annotation_str}"
    return f"{text} = {argument.default_value!r}" if argument.has_default_value() else text


def _all_nodes(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _all_nodes(inner)


def _operators(graph: Any) -> list[Any]:
    return [node for node in graph.nodes() if node.kind() not in _GLUE]


def _values(graph: Any) -> dict[str, Any]:
    results = (value for node in graph.nodes() for value in node.outputs())
    return {value.debugName(): value for value in (*graph.inputs(), *results)}


def _is_tensor(value: Any) -> bool:
    return isinstance(value.type(), torch._C.TensorType)


def _reads(node: Any) -> Iterator[str]:
    """Through glue, and from within its blocks."""
    for value in node.inputs():
        if value.node().kind() in _GLUE:
            yield from _reads(value.node())
        else:
            yield value.debugName()
    for block in node.blocks():
        for inner in (*block.nodes(), block.returnNode()):
            yield from _reads(inner)


def _tuple_of(graph: Any, values: list[Any]) -> Any:
    """torch's own makeMultiOutputIntoTuple takes quadratic time."""
    node = graph.insertNode(graph.create("prim::TupleConstruct", values))
    return node.output().setType(torch._C.TupleType([value.type() for value in values]))


def _destroy_all_but(graph: Any, kept: list[Any]) -> None:
    staying = set(kept)
    for node in reversed(list(graph.nodes())):
        if node not in staying and not node.hasUses():
            node.destroy()


def _replace(graph: Any, old: Any, value: Any, weights: dict[str, Any]) -> None:
    with graph.insert_point_guard(old.node()):
        old.replaceAllUsesWith(_lifted(graph, value, old.type(), old.debugName(), weights))


def _lifted(graph: Any, value: Any, value_type: Any, name: str, weights: dict[str, Any]) -> Any:
    """Each tensor in it becomes an input of the graph and an entry of `weights`, and the rest constants."""
    if torch.is_tensor(value):
        stem = re.sub(r"\W.*|^\d+", "", name) or "constant"
        name = f"{stem}_{len(weights)}"
        weights[name] = value
        return graph.addInput(name).setType(torch._C.TensorType.get())
    if isinstance(value_type, torch._C.OptionalType) and value is not None:
        value_type = value_type.getElementType()
    is_table = isinstance(value, list) and value and isinstance(value[0], (int, float, str))
    if isinstance(value_type, torch._C.ListType) and not is_table:
        kind, types = "prim::ListConstruct", [value_type.getElementType()] * len(value)
    elif isinstance(value_type, torch._C.TupleType):
        kind, types = "prim::TupleConstruct", value_type.elements()
    else:
        return graph.insertConstant(value)
    items = [_lifted(graph, item, item_type, name, weights) for item, item_type in zip(value, types)]
    return graph.insertNode(graph.create(kind, items)).output().setType(value_type)


def _line(node: Any) -> str | None:
    place = _PLACE.search(node.sourceRange())
    return f"{os.path.basename(place[1] or place[3])}:{place[2] or place[4]}" if place else None
