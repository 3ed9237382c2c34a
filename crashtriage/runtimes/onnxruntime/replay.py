"""Loads and runs an ONNX model as the user's script did. It runs in the user's Python.

Usage: replay.py SETUP.json MODEL.onnx, with inputs.npz beside SETUP.json
"""

from __future__ import annotations

import importlib
import json
import os
import sys
from typing import Any

import numpy

_NUMPY_TYPES = {"float": "float32", "double": "float64", "string": "str"}  # the others have the same names


def made_up(value: Any) -> Any:
    """For an input that a cut has added. Its type is like "tensor(float)"."""
    element = value.type[len("tensor(") : -1]
    shape = [size if isinstance(size, int) else 1 for size in value.shape]
    return numpy.ones(shape, _NUMPY_TYPES.get(element, element))


def replay(setup: dict[str, Any], folder: str, model: str) -> None:
    ort = importlib.import_module("onnxruntime")
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, setup["level"])
    options.intra_op_num_threads = setup["threads"]
    providers = [entry if isinstance(entry, str) else tuple(entry) for entry in setup["providers"] or ()]
    session = ort.InferenceSession(model, options, providers or None)
    if not setup["runs"]:
        return
    arrays = numpy.load(os.path.join(folder, "inputs.npz"))
    real = {name: arrays[f"arr_{place}"] for place, name in enumerate(setup["inputs"])}
    inputs = session.get_inputs()
    session.run(None, {value.name: real[value.name] if value.name in real else made_up(value) for value in inputs})


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        replay(json.load(file), os.path.dirname(sys.argv[1]), sys.argv[2])
