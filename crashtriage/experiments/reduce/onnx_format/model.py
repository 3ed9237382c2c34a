"""The ONNX format, for a reduction."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path

import onnx
from google.protobuf.message import EncodeError
from onnx import helper

from crashtriage.experiments.reduce.formats import Constant
from crashtriage.experiments.reduce.graph import Cut, Feed, Graph
from crashtriage.experiments.reduce.interpreter import users_python
from crashtriage.experiments.reduce.onnx_format import endings, files, surgery
from crashtriage.experiments.reduce.onnx_format.graphs import subgraphs
from crashtriage.experiments.reduce.onnx_format.script import Script
from crashtriage.experiments.reduce.onnx_format.structure import is_setting
from crashtriage.experiments.reduce.request import Request
from crashtriage.model.crash import Crash

_log = logging.getLogger(__name__)
_INVALID = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError)


class OnnxModel:
    def __init__(self, request: Request) -> None:
        self.feeds = [Feed.NEW_INPUTS, Feed.OLD_INPUTS]
        self.python, self.script_python = users_python(request).start, [sys.executable]
        self._folder = request.model.parent
        self._model, self.weight_files = files.load(request.model)
        self._types = surgery.inferred_types(self._model)
        # Models with plugins fail onnx's checks even uncut.
        self._is_checked = _passes_checks(request.model)

    def write_harmless(self, path: Path) -> None:
        source, result = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
        graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "harmless", [source], [result])
        model = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
        files.save(model, path, self._folder)

    def graph(self, crash: Crash, run: Callable[[Path], object]) -> Graph:
        return surgery.as_graph(self._model, self._types)

    def _smaller(self, cut: Cut) -> onnx.ModelProto:
        return surgery.smaller(self._model, self._types, cut)

    def write(self, cut: Cut, path: Path) -> bool:
        if cut.loose and cut.feed is not Feed.NEW_INPUTS:
            return False
        model = self._smaller(cut)
        files.save(model, path, self._folder)
        return self._is_valid(model, path)

    def _is_valid(self, model: onnx.ModelProto, path: Path) -> bool:
        # The checker wants every output's rank, which no runtime does.
        can_check = self._is_checked and all(surgery.is_complete(value.type) for value in model.graph.output)
        return not can_check or _passes_checks(path)

    def listing(self, cut: Cut) -> list[str]:
        return _lines(self._smaller(cut).graph, "")

    def constants(self, cut: Cut) -> list[Constant]:
        return list(Script(self._smaller(cut), self._folder, real=()).constants.values())

    def write_shareable(self, cut: Cut, real: list[str], path: Path) -> str | None:
        model = self._smaller(cut)
        try:
            script = Script(model, self._folder, real)
            # Our own source, in which whatever comes from the model is a quoted literal.
            exec(script.source, {"path": str(path), "large_values": script.large_values})
        except (ValueError, TypeError, KeyError, EncodeError) as error:
            _log.debug("the model cannot be rebuilt: %r", error)
            return None
        return script.source if self._is_valid(model, path) else None

    def endings(self, crash: Crash) -> list[str]:
        return endings.endings(crash)

    def close(self) -> None:
        pass


def _passes_checks(path: Path) -> bool:
    try:
        onnx.checker.check_model(path, full_check=True)
    except _INVALID as error:
        _log.debug("onnx's checker refuses %s: %s", path, error)
        return False
    return True


def _lines(graph: onnx.GraphProto, indent: str) -> list[str]:
    weights = {tensor.name: f"{tensor.name}{list(tensor.dims)}" for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    lines = [f"{indent}input {helper.printable_value_info(value)}" for value in inputs]
    for node in graph.node:
        arguments = [weights.get(name, name) for name in node.input]
        for attribute in node.attribute:
            if is_setting(attribute, node):
                arguments.append(f"{attribute.name}={helper.get_attribute_value(attribute)!r}")
        lines.append(f"{indent}{', '.join(node.output)} = {node.op_type}({', '.join(arguments)})")
        for body in subgraphs(node):
            lines += [f"{indent}  subgraph:", *_lines(body, indent + "    ")]
    return lines + [f"{indent}output {helper.printable_value_info(value)}" for value in graph.output]
