"""Take nodes out of a model and leave a valid one."""

from collections.abc import Collection, Iterable, MutableSequence
from typing import Any

import onnx

from crashtriage.experiments.reduce.graphs import all_graphs, reads, subgraphs


def inferred(model: onnx.ModelProto, strict: bool) -> onnx.ModelProto | None:
    try:
        return onnx.shape_inference.infer_shapes(model, check_type=strict, strict_mode=strict, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return None


def without(
    model: onnx.ModelProto, removed: Collection[int], bypass: bool, graph_number: int = 0
) -> onnx.ModelProto | None:
    """What a removed node made becomes an input, or with `bypass` is replaced by what that node read.

    `graph_number` counts as `all_graphs` does. None where the types at the cut are unknown.
    """
    candidate = onnx.ModelProto()
    candidate.CopyFrom(model)
    graphs = list(all_graphs(candidate.graph))
    graph, main = graphs[graph_number], candidate.graph
    types = {
        value.name: value for each in all_graphs(model.graph) for value in (*each.input, *each.value_info, *each.output)
    }
    weights = {tensor.name for each in graphs for tensor in each.initializer}
    weights |= {node.output[0] for each in graphs for node in each.node if node.op_type == "Constant"}
    replacements: dict[str, str] = {}
    for index in sorted(removed) if bypass else ():
        node = graph.node[index]
        sources = [replacements.get(name, name) for name in node.input if name and name not in weights]
        replacements |= {name: source for name in node.output if (source := _stand_in(name, sources, types))}
    _keep(graph.node, [index not in removed for index in range(len(graph.node))])
    _rename(graph, replacements)
    _drop_unused_weights(graph)
    if graph_number:
        _drop_unused_weights(main)
    reshaped = any(types[old].type != types[new].type for old, new in replacements.items())
    return candidate if _rewire(main, types, reshaped) else None


def _stand_in(name: str, sources: list[str], types: dict[str, onnx.ValueInfoProto]) -> str | None:
    """A source of the same shape, else one of the same element type; shape inference will judge that."""
    if name not in types:
        return None
    known = [source for source in sources if source in types]
    same = [source for source in known if types[source].type == types[name].type]
    similar = [
        source for source in known if types[source].type.tensor_type.elem_type == types[name].type.tensor_type.elem_type
    ]
    return next(iter(same or similar), None)


def _keep(items: MutableSequence[Any], wanted: Iterable[bool]) -> None:
    for index, keep in reversed(list(enumerate(wanted))):
        if not keep:
            del items[index]


def _rename(graph: onnx.GraphProto, replacements: dict[str, str]) -> None:
    for node in graph.node:
        node.input[:] = [replacements.get(name, name) for name in node.input]
        for inner in subgraphs(node):
            _rename(inner, replacements)


def _used(graph: onnx.GraphProto) -> dict[str, None]:
    return dict.fromkeys(name for node in graph.node for name in reads(node))


def _drop_unused_weights(graph: onnx.GraphProto) -> None:
    used = {*_used(graph), *(output.name for output in graph.output)}
    _keep(graph.node, [node.op_type != "Constant" or node.output[0] in used for node in graph.node])
    _keep(graph.initializer, [tensor.name in used for tensor in graph.initializer])
    _keep(graph.sparse_initializer, [tensor.values.name in used for tensor in graph.sparse_initializer])


def _rewire(graph: onnx.GraphProto, types: dict[str, onnx.ValueInfoProto], reshaped: bool) -> bool:
    """Declare whatever is now read from outside, or made for no one."""
    used = _used(graph)
    made = {name for each in all_graphs(graph) for node in each.node for name in node.output}
    given = {value.name for each in all_graphs(graph) for value in (*each.input, *each.initializer)}
    given |= {tensor.values.name for tensor in graph.sparse_initializer}
    _keep(graph.input, [value.name in used for value in graph.input])
    _keep(graph.output, [value.name in made for value in graph.output])
    declared = {value.name for value in graph.output}
    new_inputs = [name for name in used if name not in made and name not in given]
    new_outputs = [
        node.output[0]
        for node in graph.node
        if node.output and not any(name in used or name in declared for name in node.output)
    ]
    if any(name not in types for name in new_inputs + new_outputs) or not graph.node:
        return False
    graph.input.extend(types[name] for name in new_inputs)
    graph.output.extend(types[name] for name in new_outputs)
    # A model's own annotations are all that is known of a plugin's outputs, so they stay unless shapes have changed.
    _keep(
        graph.value_info,
        [value.name in made and value.name not in new_outputs and not reshaped for value in graph.value_info],
    )
    for output in graph.output if reshaped else ():
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    return True
