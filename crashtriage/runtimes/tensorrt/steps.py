"""The layers that a line of TensorRT's verbose log works on."""

import re

from crashtriage.runtimes.tensorrt.layers import Model
from crashtriage.text.activity import Progress
from crashtriage.text.patterns import lazy

_RUNNING = lazy(r"Running: (\w+)(?: on (.*))?")  # Running: PointWiseFusion on PWN(/6/Add)
_RUNNER = lazy(r"Timing Runner: (.*) \((\w+)[^()]*\)$")  # Timing Runner: Conv_1 (CaskConvolution[0x80000009])


def _read_fusion(progress: Progress, line: str, earlier: list[str]) -> None:
    activity, model = progress.activity, Model(earlier)
    if match := _RUNNING.search(line):
        activity.step, sides = match[1], [match[2] or ""]
    else:
        # PointWiseFusion: Fusing /6/Add with /7/Mul
        before, _, fused = line.partition("Fusing ")
        name = re.sub(r"\W", "", before.rstrip().rpartition(" ")[2]) or None
        activity.step, sides = name if before.endswith(": ") else "layer fusion", fused.split(" with ")[:2]
    activity.layer_groups = [layers for side in sides if (layers := model.flatten(side))]


def _read_foreign_node(progress: Progress, line: str, earlier: list[str]) -> None:
    progress.activity.layer_groups = [Model(earlier).flatten(line)]


def _read_runner(progress: Progress, line: str, earlier: list[str]) -> None:
    if match := _RUNNER.search(line):
        progress.activity.step = f"timing {match[2]}"
        progress.activity.layer_groups = [Model(earlier).flatten(match[1])]


def _read_onnx_node(progress: Progress, line: str, earlier: list[str]) -> None:
    name = line.partition("Parsing node: ")[2].rpartition(" [")[0]
    progress.activity.layer_groups = [[Model([line]).layer(name)]]


STEP_READERS = {
    "fusion": _read_fusion,
    "foreign node": _read_foreign_node,
    "runner": _read_runner,
    "onnx node": _read_onnx_node,
}
