"""Builds an ONNX model with the settings that the user's script had. It runs in the user's Python.

Usage: replay.py SETUP.json MODEL.onnx
"""

from __future__ import annotations

import importlib
import json
import sys
from typing import Any


def build(setup: dict[str, Any], model: str) -> None:
    trt = importlib.import_module(setup["package"])
    logger = trt.Logger(trt.Logger.WARNING)
    if hasattr(trt, "init_libnvinfer_plugins"):
        trt.init_libnvinfer_plugins(logger, "")
    builder = trt.Builder(logger)
    network = builder.create_network(setup.get("network_flags", 0))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(model):
        sys.exit("The model was not parsed.")
    if setup["config"] is None:  # the script got no further
        return
    config = builder.create_builder_config()
    config.flags = sum(1 << int(getattr(trt.BuilderFlag, name)) for name in setup["config"]["flags"])
    if setup["config"]["level"] is not None:
        config.builder_optimization_level = setup["config"]["level"]
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    if dynamic := [value for value in inputs if -1 in value.shape]:
        profile = builder.create_optimization_profile()
        for value in dynamic:
            smallest = [max(size, 1) for size in value.shape]
            profile.set_shape(value.name, *setup["profiles"].get(value.name, [smallest, smallest, smallest]))
        config.add_optimization_profile(profile)
    if builder.build_serialized_network(network, config) is None:
        sys.exit("No engine was built.")


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        build(json.load(file), sys.argv[2])
