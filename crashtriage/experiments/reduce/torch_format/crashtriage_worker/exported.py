"""Cut a torch.export program."""

from __future__ import annotations

import operator
import os
import re
from typing import Any

import torch
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from .common import Cut, copied, recorded_inputs, type_of
from .small_program import SmallProgram

_PLACE = re.compile(r'File "([^"]+)", line (\d+)')  # File "model.py", line 20, in forward


class Exported:
    def __init__(self, path: str, inputs_path: str) -> None:
        self._program, self._inputs_path = torch.export.load(path), inputs_path
        self._nodes = {node.name: node for node in self._program.graph.nodes}
        self._operators = [node for node in self._nodes.values() if node.op == "call_function" and not _is_item(node)]
        weights = {**self._program.state_dict, **self._program.constants}
        specs = self._program.graph_signature.input_specs
        self._weights = {spec.arg.name: weights[spec.target] for spec in specs if spec.target is not None}
        placeholders = [node for node in self._nodes.values() if node.op == "placeholder"]
        self._inputs = [node for node, spec in zip(placeholders, specs) if spec.kind == InputKind.USER_INPUT]

    def write_harmless(self, path: str) -> None:
        torch.export.save(torch.export.export(torch.nn.Identity(), (torch.ones(1),)), path)

    def describe(self) -> dict[str, Any]:
        operators = [
            {
                "name": node.name,
                "kind": str(node.target),
                "reads": [source.name for source in node.all_input_nodes],
                "makes": [result.name for result in _results(node)],
                "line": _line(node),
            }
            for node in self._operators
        ]
        # A size that is only known at run time cannot be stored, and neither can a tuple.
        others = [name for name, node in self._nodes.items() if not torch.is_tensor(node.meta.get("val"))]
        return {"operators": operators, "inputs": [node.name for node in self._inputs], "uncuttable": others}

    def types(self) -> dict[str, str]:
        values = {name: node.meta.get("val") for name, node in self._nodes.items()}
        return {name: type_of(value) for name, value in values.items() if torch.is_tensor(value)}

    def small(self, cut: Cut) -> SmallProgram:
        inputs = recorded_inputs(self._inputs_path) or self._program.example_inputs
        inputs = (tuple(inputs[0]), self._in_exported_order(inputs[1]))
        values = {**self._weights, **self._real_values(cut.loose, inputs)}
        body = [result for index in cut.kept for result in _results(self._operators[index])]
        read = {cut.bypasses.get(source.name, source.name) for node in body for source in node.all_input_nodes}
        stored = [name for name in self._weights if name in read]
        given = [node.name for node in self._inputs]
        if cut.adds_inputs:
            values.update(zip(given, pytree.tree_leaves(inputs)))
            given = [name for name in given if name in read] + cut.loose
            inputs = (tuple(values[name] for name in given), {})
        else:
            stored += cut.loose
        small = SmallProgram(self._program, {name: values[name] for name in stored}, inputs, not cut.adds_inputs)
        small.build([self._nodes[name] for name in stored + given], body, cut.bypasses)
        return small

    def _in_exported_order(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        order = self._program.example_inputs[1] if self._program.example_inputs else kwargs
        return {name: kwargs[name] for name in order}

    def _real_values(self, names: list[str], inputs: Any) -> dict[str, Any]:
        """Run the model only as far as the last of them, which is before the node that crashes."""
        wanted = set(names)
        found: dict[str, Any] = {}
        interpreter = torch.fx.Interpreter(self._program.graph_module)
        given = dict(zip((node.name for node in self._inputs), pytree.tree_leaves(inputs)), **self._weights)
        for node in self._nodes.values():
            if len(found) == len(wanted):
                break
            if node.op == "placeholder":
                value = given[node.name]
                interpreter.env[node] = value if isinstance(value, torch.nn.Parameter) else copied(value)
                continue
            with torch.no_grad():
                interpreter.env[node] = interpreter.run_node(node)
            if node.name in wanted:
                found[node.name] = copied(interpreter.env[node])
            for finished in interpreter.user_to_last_uses.get(node, []):
                del interpreter.env[finished]
        return found


def _is_item(node: Any) -> bool:
    """It picks one of an operator's results, and stays or goes with that operator."""
    return node.target is operator.getitem and node.args[0].op == "call_function"


def _results(node: Any) -> list[Any]:
    return [node, *(result for user in node.users if _is_item(user) for result in _results(user))]


def _line(node: Any) -> str | None:
    places = _PLACE.findall(node.meta.get("stack_trace") or "")
    return f"{os.path.basename(places[-1][0])}:{places[-1][1]}" if places else None
