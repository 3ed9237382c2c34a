"""What the patches noted of a compile: its options, its nodes, and which of them went to TensorRT."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Any

from crashtriage.common.markup import code
from crashtriage.model.crash import Node
from crashtriage.model.enums import NodeRuntime
from crashtriage.rules.experiments import Result
from crashtriage.runtimes.fx.origins import add_source, model_places, module_path

# A TorchScript node's source range has `File "model.py", line 12` if scripted, and `model.py(12): forward` if traced.
_SOURCE_RANGE = re.compile(r'File "([^"\n]+)", line (\d+)|^(\S+)\((\d+)\): ', re.MULTILINE)


def converted(result: Result) -> dict[str, str | None]:
    """The key of each node that went to TensorRT, with the place of its converter if that is not a built-in one."""
    return {key: place for partition in result.noted("converting") for key, place in partition.items()}


def short_name(operator: str) -> str:
    return operator.removeprefix("torch.ops.")


@dataclass
class Survey:
    call: dict[str, Any]  # the last compile's entry point, and the user's options
    nodes: list[dict[str, Any]]  # those of the last partition to be converted come first
    converters: dict[str, str | None]

    @classmethod
    def of(cls, result: Result) -> Survey:
        last = {key for partition in result.noted("converting")[-1:] for key in partition}
        nodes = [node for graph in result.noted("graph") for node in graph]
        return cls(
            result.noted("compile")[-1], sorted(nodes, key=lambda node: node["key"] not in last), converted(result)
        )

    @property
    def is_torchscript(self) -> bool:
        return bool(self.call["entry"] == "torchscript")

    @property
    def operators(self) -> list[str]:
        theirs = self.call["torch_executed_ops"]
        return list(dict.fromkeys(node["operator"] for node in self.nodes if node["operator"] not in theirs))

    def nodes_of(self, operators: list[str]) -> list[dict[str, Any]]:
        return [node for node in self.nodes if node["operator"] in operators]

    def described(self, noted: dict[str, Any]) -> Node:
        node = Node(
            short_name(noted["operator"]), name=noted.get("name"), module=module_path(noted.get("module") or "")
        )
        if not self.is_torchscript:
            node.runtime = NodeRuntime.FX
            add_source(node, model_places(noted["trace"] or ""))
        elif place := _SOURCE_RANGE.search(noted["trace"]):
            node.runtime, node.source = NodeRuntime.TORCHSCRIPT, ":".join(filter(None, place.groups()))
        return node

    def way_out(self, options: dict[str, Any]) -> str:
        """The options as the user would add them to their own call."""
        typed = {name: self._typed(name, value) for name, value in options.items()}
        if self.call["entry"] == "backend":
            entries = ", ".join(f'"{name}": {value}' for name, value in typed.items())
            return f"Add {code(entries, 2000)} to the `options` of `torch.compile`, which was run and passes."
        arguments = ", ".join(f"{name}={value}" for name, value in typed.items())
        place = f" at {code(os.path.basename(self.call['caller']))}" if self.call["caller"] else ""
        return f"Pass {code(arguments, 2000)} to the compile{place}, which was run and passes."

    def _typed(self, name: str, value: Any) -> str:
        if name == "enabled_precisions":
            return "{" + ", ".join(f"torch.{dtype}" for dtype in value) + "}"
        if name != "torch_executed_ops":
            return repr(value)
        names = ", ".join(f'"{operator}"' for operator in [*self.call[name], *value])
        return f"[{names}]" if self.is_torchscript else f"{{{names}}}"
