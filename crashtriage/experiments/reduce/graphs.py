"""Walks over an ONNX graph and those nested in its nodes."""

from collections.abc import Iterator

import onnx


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Itself first."""
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from all_graphs(inner)


def reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and every name that its subgraphs use, which may be the enclosing graph's."""
    names = [name for name in node.input if name]
    for inner in subgraphs(node):
        names += [name for nested in inner.node for name in reads(nested)] + [output.name for output in inner.output]
    return names


def operators(graph: onnx.GraphProto) -> list[int]:
    """The indices of its nodes, but for constants, which go when their last user does."""
    return [index for index, node in enumerate(graph.node) if node.op_type != "Constant"]


def size(model: onnx.ModelProto) -> int:
    return sum(len(operators(graph)) for graph in all_graphs(model.graph))


def tensors(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    """Each weight, with the name that nodes know it by."""
    for graph in all_graphs(model.graph):
        yield from ((tensor.name, tensor) for tensor in graph.initializer)
        for node in graph.node:
            yield from ((node.output[0], attribute.t) for attribute in node.attribute if attribute.HasField("t"))
