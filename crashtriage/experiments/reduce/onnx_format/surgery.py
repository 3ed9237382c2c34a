"""Show an ONNX model to the search, and build the smaller model that a cut describes."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from typing import Any

import onnx

from crashtriage.experiments.reduce.graph import Cut, Feed, Graph, Operator
from crashtriage.experiments.reduce.onnx_format.graphs import all_graphs, all_nodes, is_constant, subgraphs

Types = dict[str, onnx.TypeProto]


def inferred_types(model: onnx.ModelProto) -> Types:
    """With the model's own annotations, which are all that is known of a plugin's outputs."""
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    types = {}
    for graph in all_graphs(model.graph):
        for value in (*graph.value_info, *graph.output, *graph.input):
            if value.type.WhichOneof("value"):
                # A copy, so that the inferred model and its weights can be freed.
                types[value.name] = onnx.TypeProto.FromString(value.type.SerializeToString())
    return types


def is_complete(value_type: onnx.TypeProto) -> bool:
    """Whether an input may have this type."""
    if value_type.HasField("tensor_type"):
        return bool(value_type.tensor_type.elem_type) and value_type.tensor_type.HasField("shape")
    return value_type.WhichOneof("value") is not None


def as_graph(model: onnx.ModelProto, types: Types) -> Graph:
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value.name for value in model.graph.input if value.name not in weights]
    known = {name: value.SerializeToString().hex() for name, value in types.items() if is_complete(value)}
    graph = Graph([], inputs, known)
    _add_operators(graph, model.graph, None)
    graph.uncuttable = {value for operator in graph.operators for value in operator.makes if value not in known}
    return graph


def _add_operators(graph: Graph, source: onnx.GraphProto, parent: int | None) -> None:
    for node in source.node:
        if is_constant(node):
            continue
        index = len(graph.operators)
        reads, makes = list(filter(None, node.input)), list(filter(None, node.output))
        graph.operators.append(Operator(node.name or "".join(makes[:1]), node.op_type, reads, makes, parent))
        for body in subgraphs(node):
            graph.body_results.setdefault(index, []).extend(value.name for value in body.output)
            _add_operators(graph, body, index)


def smaller(original: onnx.ModelProto, types: Types, cut: Cut) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(original)
    _remove_operators(model.graph, set(cut.kept), count(), cut.bypasses)
    for body in list(all_graphs(model.graph))[1:]:
        _mend_results(body, cut)
    read = _read_names(model.graph)
    _declare_outputs(model.graph, read, types)
    read.update(value.name for value in model.graph.output)
    weights = {tensor.name for tensor in model.graph.initializer}
    # A command that feeds the model by name can still run it while its inputs are the same.
    keeps_inputs = cut.feed is Feed.OLD_INPUTS or not cut.loose
    _keep(model.graph.input, lambda value: value.name in read or (keeps_inputs and value.name not in weights))
    model.graph.input.extend(onnx.helper.make_value_info(name, types[name]) for name in cut.loose)
    for graph in list(all_graphs(model.graph))[::-1]:
        _drop_unread(graph, read)
    _drop_uncalled_functions(model)
    return model


def _keep(items: Any, is_wanted: Callable[[Any], bool]) -> None:
    """Filter a repeated field in linear time, which deleting items one by one would not take."""
    wanted = [item for item in items if is_wanted(item)]
    if len(wanted) < len(items):
        del items[:]
        items.extend(wanted)


def _remove_operators(graph: onnx.GraphProto, kept: set[int], numbers: Iterator[int], bypasses: dict[str, str]) -> None:
    """`numbers` counts the operators as `as_graph` does."""

    def stays(node: onnx.NodeProto) -> bool:
        if is_constant(node):
            return True
        is_kept = next(numbers) in kept
        for body in subgraphs(node):
            _remove_operators(body, kept, numbers, bypasses)
        if is_kept:
            node.input[:] = [bypasses.get(name, name) for name in node.input]
        return is_kept

    _keep(graph.node, stays)


def _mend_results(body: onnx.GraphProto, cut: Cut) -> None:
    """A subgraph has to make its own results."""
    made = {name for node in body.node for name in node.output}
    results = {value.name for value in body.output}
    for value in body.output:
        source = cut.bypasses.get(value.name)
        if source in made and source not in results:
            value.name = source
            results.add(source)
        elif source or value.name in cut.loose:
            body.node.append(onnx.helper.make_node("Identity", [source or value.name], [f"{value.name}_copy"]))
            value.name = f"{value.name}_copy"


def _read_names(graph: onnx.GraphProto) -> set[str]:
    names = {name for node in all_nodes(graph.node) for name in node.input if name}
    return names | {value.name for body in list(all_graphs(graph))[1:] for value in body.output}


def _declare_outputs(graph: onnx.GraphProto, read: set[str], types: Types) -> None:
    """A result that nothing reads becomes an output, or the compiler would drop its node."""
    made = {name for node in graph.node for name in node.output}
    # New outputs take over the names of lost ones, which a command may ask for.
    free_names = [value.name for value in graph.output[::-1] if value.name not in made and value.name not in read]
    _keep(graph.output, lambda value: value.name in made)
    wanted = read | {value.name for value in graph.output}
    for node in graph.node:
        results = list(filter(None, node.output))
        if results and wanted.isdisjoint(results) and not is_constant(node):
            output = graph.output.add(name=free_names.pop() if free_names else results[0])
            node.output[list(node.output).index(results[0])] = output.name
            if results[0] in types:
                output.type.CopyFrom(types[results[0]])


def _drop_unread(graph: onnx.GraphProto, read: set[str]) -> None:
    _keep(graph.node, lambda node: not is_constant(node) or not read.isdisjoint(node.output))
    _keep(graph.initializer, lambda tensor: tensor.name in read)
    _keep(graph.sparse_initializer, lambda tensor: tensor.values.name in read)
    inner = {name for node in graph.node for name in node.output} - {value.name for value in graph.output}
    _keep(graph.value_info, lambda value: value.name in inner)


def _drop_uncalled_functions(model: onnx.ModelProto) -> None:
    bodies: dict[tuple[str, str], list[onnx.NodeProto]] = {}
    for function in model.functions:
        bodies.setdefault((function.domain, function.name), []).extend(all_nodes(function.node))
    unvisited = list(all_nodes(model.graph.node)) if bodies else []
    while unvisited:
        node = unvisited.pop()
        unvisited += bodies.pop((node.domain, node.op_type), [])
    _keep(model.functions, lambda function: (function.domain, function.name) not in bodies)
