"""Python source that rebuilds a model. It is the list of what may be shared: whatever it does not spell out is gone.

That is operators, names, types, shapes and the operators' settings. Each constant is made up, unless it is asked for.
Doc strings, metadata and the exporter's name are never written.
"""

import math
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from crashtriage.experiments.reduce.formats import MOST_VALUES_IN_SCRIPT, Constant
from crashtriage.experiments.reduce.onnx_format.files import embed
from crashtriage.experiments.reduce.onnx_format.graphs import is_constant
from crashtriage.experiments.reduce.onnx_format.structure import LONGEST_STRUCTURE, is_setting, structural_values

_START = '''\
import numpy as np
import onnx
from onnx import TensorProto as T
from onnx import helper as h

random = np.random.default_rng(0)


def tensor(name, kind, shape, values=None):
    """With made-up values, unless the crash needs the real ones."""
    if values is None:
        is_float = "FLOAT" in T.DataType.Name(kind) or kind == T.DOUBLE
        values = random.uniform(0.1, 1, shape) if is_float else np.ones(shape, int)
    values = np.resize(np.array(values).astype(h.tensor_dtype_to_np_dtype(kind)), shape)
    return onnx.numpy_helper.from_array(values, name)

'''
_LIST_TYPES = {
    AttributeProto.FLOAT: TensorProto.FLOAT,
    AttributeProto.FLOATS: TensorProto.FLOAT,
    AttributeProto.INT: TensorProto.INT64,
    AttributeProto.INTS: TensorProto.INT64,
}


class Script:
    def __init__(self, model: onnx.ModelProto, folder: Path, real: Collection[str]) -> None:
        self._folder, self._real = folder, set(real)
        self._structural = structural_values(model)
        self.constants: dict[str, Constant] = {}
        self.large_values: dict[str, Any] = {}  # which the source expects to find under this name
        self.source = f"{_START}\n{self._model(model)}\nonnx.save(model, path, 'protobuf')\n"

    def _model(self, model: onnx.ModelProto) -> str:
        settings = f"ir_version={model.ir_version}, opset_imports={_opsets(model.opset_import)}"
        lines = [f"graph = {self._graph(model.graph, '')}", f"model = h.make_model(graph, {settings})"]
        lines += [f"model.functions.append({self._function(function)})" for function in model.functions]
        return "\n".join(lines)

    def _graph(self, graph: onnx.GraphProto, indent: str) -> str:
        inner = indent + "    "
        parts = {
            "nodes": [self._node(node, inner + "    ") for node in graph.node],
            "inputs": list(map(_value, graph.input)),
            "outputs": list(map(_value, graph.output)),
            "initializer": [self._tensor(tensor, tensor.name, tensor.name) for tensor in graph.initializer],
            "sparse_initializer": [self._sparse(sparse, sparse.values.name) for sparse in graph.sparse_initializer],
            "value_info": list(map(_value, graph.value_info)),
        }
        required = ("nodes", "inputs", "outputs")
        lines = [f"{inner}{key}={_list(items, inner)},\n" for key, items in parts.items() if items or key in required]
        return f"h.make_graph(\n{inner}name='graph',\n{''.join(lines)}{indent})"

    def _function(self, function: onnx.FunctionProto) -> str:
        nodes = _list([self._node(node, "    ") for node in function.node], "")
        defaults = [
            self._attribute(attribute, None, f"{function.name}.{attribute.name}", "    ")
            for attribute in function.attribute_proto
        ]
        return (
            f"h.make_function({function.domain!r}, {function.name!r}, {list(function.input)}, {list(function.output)}, "
            f"{nodes}, {_opsets(function.opset_import)}, {list(function.attribute)}, {_list(defaults, '')}, "
            f"overload={function.overload!r})"
        )

    def _node(self, node: onnx.NodeProto, indent: str) -> str:
        fields = {"op_type": node.op_type, "input": list(node.input), "output": list(node.output), "name": node.name}
        fields |= {"domain": node.domain, "overload": node.overload}
        words = [f"{key}={value!r}" for key, value in fields.items() if value]
        owner = node.output[0] if node.output else node.op_type
        attributes = [
            self._attribute(attribute, node, owner if is_constant(node) else f"{owner}.{attribute.name}", indent)
            for attribute in node.attribute
        ]
        if attributes:
            words.append(f"attribute=[{', '.join(attributes)}]")
        return f"onnx.NodeProto({', '.join(words)})"

    def _attribute(self, attribute: AttributeProto, node: onnx.NodeProto | None, label: str, indent: str) -> str:
        name, kind = attribute.name, attribute.type
        if attribute.ref_attr_name:
            return f"onnx.AttributeProto(name={name!r}, type={kind}, ref_attr_name={attribute.ref_attr_name!r})"
        value = helper.get_attribute_value(attribute)
        if is_setting(attribute, node):
            text = _literal(value)
        elif kind in _LIST_TYPES:
            numbers = numpy.array(value, helper.tensor_dtype_to_np_dtype(_LIST_TYPES[kind]))
            text = f"onnx.numpy_helper.to_array({self._tensor(numpy_helper.from_array(numbers), '', label)}).tolist()"
        elif isinstance(value, list):
            text = f"[{', '.join(self._data(item, label, indent) for item in value)}]"
        else:
            text = self._data(value, label, indent)
        # An empty list does not show its type.
        stated = f", attr_type={kind}" if value == [] else ""
        return f"h.make_attribute({name!r}, {text}{stated})"

    def _data(self, value: Any, label: str, indent: str) -> str:
        if isinstance(value, onnx.GraphProto):
            return self._graph(value, indent)
        if isinstance(value, TensorProto):
            return self._tensor(value, "", label)
        if isinstance(value, onnx.SparseTensorProto):
            return self._sparse(value, label)
        if isinstance(value, onnx.TypeProto):
            return _type(value)
        label = self._declare(label, len(value), is_float=False)
        if label not in self._real:
            return f"bytes({len(value)})"
        return self._spelled(label, value)

    def _sparse(self, sparse: onnx.SparseTensorProto, label: str) -> str:
        values = self._tensor(sparse.values, sparse.values.name, label)
        # The first places, rather than the real ones.
        indices = f"tensor('', T.INT64, {list(sparse.values.dims)}, range({math.prod(sparse.values.dims)}))"
        return f"h.make_sparse_tensor({values}, {indices}, {list(sparse.dims)})"

    def _tensor(self, tensor: TensorProto, name: str, label: str) -> str:
        kind, size = TensorProto.DataType.Name(tensor.data_type), math.prod(tensor.dims)
        label = self._declare(label, size, is_float="FLOAT" in kind or kind == "DOUBLE")
        start = f"tensor({name!r}, T.{kind}, {list(tensor.dims)}"
        if label not in self._real:
            return f"{start}, ['text'])" if tensor.data_type == TensorProto.STRING else f"{start})"
        embed(tensor, self._folder)
        values = numpy_helper.to_array(tensor).ravel()
        if size and (values == values[0]).all():
            values = values[:1]  # which the script repeats
        return f"{start}, {self._spelled(label, values)})"

    def _declare(self, label: str, size: int, is_float: bool) -> str:
        """Functions and subgraphs reuse names, and each constant must be told from the others."""
        is_structure = label in self._structural and size <= LONGEST_STRUCTURE
        if label in self.constants:
            label = f"{label} ({len(self.constants)})"
        self.constants[label] = Constant(label, size, is_float, is_structure)
        return label

    def _spelled(self, label: str, values: Any) -> str:
        if len(values) > MOST_VALUES_IN_SCRIPT:
            self.large_values[label] = values
            return f"large_values[{label!r}]"
        return _literal(values if isinstance(values, bytes) else values.tolist())


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(value)


def _list(items: list[str], indent: str) -> str:
    if len(items) <= 1:
        return f"[{''.join(items)}]"
    return "[\n" + "".join(f"{indent}    {item},\n" for item in items) + f"{indent}]"


def _opsets(opsets: Iterable[onnx.OperatorSetIdProto]) -> str:
    return "[" + ", ".join(f"h.make_opsetid({opset.domain!r}, {opset.version})" for opset in opsets) + "]"


def _value(value: onnx.ValueInfoProto) -> str:
    if value.type.HasField("tensor_type"):
        return f"h.make_tensor_value_info({value.name!r}, {_element_and_shape(value.type.tensor_type)})"
    return f"h.make_value_info({value.name!r}, {_type(value.type)})"


def _type(value_type: onnx.TypeProto) -> str:
    kind = value_type.WhichOneof("value")
    if kind in ("tensor_type", "sparse_tensor_type"):
        return f"h.make_{kind}_proto({_element_and_shape(getattr(value_type, kind))})"
    if kind in ("sequence_type", "optional_type"):
        return f"h.make_{kind}_proto({_type(getattr(value_type, kind).elem_type)})"
    if kind == "map_type":
        return f"h.make_map_type_proto({value_type.map_type.key_type}, {_type(value_type.map_type.value_type)})"
    return "onnx.TypeProto()"


def _element_and_shape(tensor_type: Any) -> str:
    shape = None
    if tensor_type.HasField("shape"):
        shape = [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in tensor_type.shape.dim]
    return f"T.{TensorProto.DataType.Name(tensor_type.elem_type)}, {shape}"
