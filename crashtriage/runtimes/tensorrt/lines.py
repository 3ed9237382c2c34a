"""TensorRT in text: its errors, the layers that its log names, and trtexec's banner."""

from crashtriage.runtimes.tensorrt.banner import add_context
from crashtriage.runtimes.tensorrt.errors import LINE_PARSERS
from crashtriage.runtimes.tensorrt.steps import STEP_READERS

__all__ = ["LINE_PARSERS", "STEP_READERS", "add_context"]
