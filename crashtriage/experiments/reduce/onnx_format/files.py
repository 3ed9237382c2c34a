"""Load and save models. Large external weights are read from the original's files only as they are needed."""

import math
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper as external

from crashtriage.common.errors import UserError
from crashtriage.experiments.reduce.formats import weights_file
from crashtriage.experiments.reduce.onnx_format.graphs import is_constant, tensors

_SMALL_TENSOR = 128  # elements: shape inference must be able to read shapes and axes


def load(path: Path) -> tuple[onnx.ModelProto, list[str]]:
    """The model, and the files that hold its weights."""
    try:
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
        if all(map(is_constant, model.graph.node)):
            raise ValueError("it has no operators")
        apart = [tensor for tensor in tensors(model) if external.uses_external_data(tensor)]
        locations = sorted({external.ExternalDataInfo(tensor).location for tensor in apart})
        for location in locations:
            if Path(location).is_absolute() or ".." in Path(location).parts:
                raise ValueError(f"its weights lie outside its folder, in {location}")
            if not (path.parent / location).is_file():
                raise ValueError(f"its weights' file {location} is missing")
        for tensor in apart:
            if math.prod(tensor.dims) <= _SMALL_TENSOR:
                embed(tensor, path.parent)
    except (DecodeError, ValueError) as error:
        raise UserError(
            f"{path} is no usable ONNX model: {error}. Give an ONNX, torch.export (.pt2) or TorchScript file."
        ) from error
    return model, locations


def _data(tensor: onnx.TensorProto, folder: Path) -> bytes:
    # onnx's own reader refuses symbolic links, which is what a model cache holds.
    place = external.ExternalDataInfo(tensor)
    with (folder / place.location).open("rb") as file:
        file.seek(place.offset or 0)
        return file.read(place.length or -1)


def embed(tensor: onnx.TensorProto, folder: Path) -> None:
    if external.uses_external_data(tensor):
        tensor.raw_data = _data(tensor, folder)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")


def save(model: onnx.ModelProto, path: Path, original_folder: Path) -> None:
    """Changes `model`, whose external weights move to a file beside `path`, one tensor at a time."""
    apart = [tensor for tensor in tensors(model) if external.uses_external_data(tensor)]
    if apart:
        with weights_file(path).open("wb") as file:
            for tensor in apart:
                offset = file.tell()
                length = file.write(_data(tensor, original_folder))
                tensor.ClearField("external_data")
                for key, value in (("location", weights_file(path).name), ("offset", offset), ("length", length)):
                    tensor.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())
