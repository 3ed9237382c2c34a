"""Load, save and describe models, external data included."""

import shutil
from pathlib import Path
from typing import Any

import numpy
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper as external
from onnx import numpy_helper

from crashtriage.common.errors import UserError
from crashtriage.experiments.reduce.graphs import all_graphs, tensors

_SMALL_TENSOR = 128  # elements: shape inference must be able to read shapes and axes
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE, onnx.TensorProto.BFLOAT16)
# Their float inputs set shapes and limits; they are not learned.
_STRUCTURAL = ("Resize", "Upsample", "Range", "Clip", "NonMaxSuppression", "OneHot")


def data_files(model: onnx.ModelProto) -> set[str]:
    return {
        external.ExternalDataInfo(tensor).location
        for _, tensor in tensors(model)
        if external.uses_external_data(tensor)
    }


def load(path: Path, workspace: Path) -> onnx.ModelProto:
    """Large external weights stay on disk, in a copy that all candidates share."""
    try:
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
        if not model.graph.node:
            raise ValueError("it has no nodes")
        for location in data_files(model):
            if Path(location).is_absolute() or ".." in Path(location).parts:
                raise ValueError(f"its weights lie outside its folder, in {location}")
            (workspace / location).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path.parent / location, workspace / location)
        for _, tensor in tensors(model):
            if numpy.prod(tensor.dims) <= _SMALL_TENSOR:
                _embed(tensor, workspace)
    except (DecodeError, ValueError, onnx.checker.ValidationError) as error:
        raise UserError(f"{path} is no usable ONNX model: {error}. Check the file.") from error
    return model


def _embed(tensor: onnx.TensorProto, workspace: Path) -> None:
    if external.uses_external_data(tensor):
        external.load_external_data_for_tensor(tensor, str(workspace))
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]


def saved_weights(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def save(model: onnx.ModelProto, path: Path, workspace: Path) -> None:
    """With just its own weights, in FILE.data if the original kept them apart."""
    whole = onnx.ModelProto()
    whole.CopyFrom(model)
    apart, data = bool(data_files(whole)), saved_weights(path)
    for _, tensor in tensors(whole):
        _embed(tensor, workspace)
    if apart:
        data.unlink(missing_ok=True)  # onnx would append to it
    onnx.save_model(
        whole,
        path,
        format="protobuf",
        save_as_external_data=apart,
        location=data.name,
        size_threshold=_SMALL_TENSOR * 4,
    )


def with_random_weights(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """None if it has no weights. The exporter's notes go too, since they hold source paths."""
    shareable = onnx.ModelProto()
    shareable.CopyFrom(model)
    nodes = [node for graph in all_graphs(shareable.graph) for node in graph.node]
    structural = {
        name for node in nodes if node.op_type in _STRUCTURAL for name in node.input[node.op_type != "Range" :]
    }
    weights = [
        tensor
        for name, tensor in tensors(shareable)
        if tensor.data_type in _FLOATS and tensor.dims and name not in structural
    ]
    generator = numpy.random.default_rng(0)
    for tensor in weights:
        # Positive, so that variances and scales stay legal.
        values = generator.uniform(0.1, 1, tuple(tensor.dims)).astype(
            onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        )
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    annotated: list[Any] = [shareable, shareable.graph, *nodes]
    for part in annotated:
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    return shareable if weights else None


def graph_lines(graph: onnx.GraphProto, indent: str = "") -> list[str]:
    """Structure and shapes, with no weight's values."""
    weights = {tensor.name: f"{tensor.name}{list(tensor.dims)}" for tensor in graph.initializer}
    lines = [
        f"{indent}input {onnx.helper.printable_value_info(value)}" for value in graph.input if value.name not in weights
    ]
    for node in graph.node:
        settings = [
            f"{a.name}={list(a.ints) or a.i}"
            for a in node.attribute
            if a.type in (a.INT, a.INTS) and node.op_type != "Constant"
        ]
        arguments = ", ".join([*(weights.get(name, name) for name in node.input), *settings])
        lines.append(f"{indent}{', '.join(node.output)} = {node.op_type}({arguments})")
        for attribute in node.attribute:
            if attribute.HasField("g"):
                lines += [f"{indent}  {attribute.name}:", *graph_lines(attribute.g, indent + "    ")]
    return lines + [f"{indent}output {onnx.helper.printable_value_info(value)}" for value in graph.output]
