"""The last lines of a standalone script: what each runtime does with the ONNX model at `path`."""

from crashtriage.model.crash import Crash

_TENSORRT = """\
import {module} as trt

logger = trt.Logger(trt.Logger.WARNING)
builder = trt.Builder(logger)
network = builder.create_network(0)
parser = trt.OnnxParser(network, logger)
assert parser.parse_from_file(path)
config, profile = builder.create_builder_config(), builder.create_optimization_profile()
for value in map(network.get_input, range(network.num_inputs)):
    shape = [1 if size < 0 else size for size in value.shape]
    profile.set_shape(value.name, shape, shape, shape)
config.add_optimization_profile(profile)
builder.build_serialized_network(network, config)
"""
_ONNX_RUNTIME = """\
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

providers = [name for name in onnxruntime.get_available_providers() if "Azure" not in name]
session = onnxruntime.InferenceSession(path, providers=providers)
feed = {}
for value in graph.input:
    kind = value.type.tensor_type
    shape = [dim.dim_value or 1 for dim in kind.shape.dim]
    feed[value.name] = onnx.numpy_helper.to_array(tensor("", kind.elem_type, shape))
session.run(None, feed)
"""
# By the start of the name of a library that is on the crashed stack.
_BY_LIBRARY = {
    "libtensorrt_rtx": _TENSORRT.format(module="tensorrt_rtx"),
    "libtensorrt_onnxparser_rtx": _TENSORRT.format(module="tensorrt_rtx"),
    "libnvinfer": _TENSORRT.format(module="tensorrt"),
    "libnvonnxparser": _TENSORRT.format(module="tensorrt"),
    "onnxruntime": _ONNX_RUNTIME,
    "libonnxruntime": _ONNX_RUNTIME,
}


def endings(crash: Crash) -> list[str]:
    libraries = [frame.module for frame in crash.frames if frame.module]
    found = (ending for library in libraries for start, ending in _BY_LIBRARY.items() if library.startswith(start))
    return list(dict.fromkeys(found))
