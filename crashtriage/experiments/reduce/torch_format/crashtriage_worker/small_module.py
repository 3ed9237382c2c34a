"""What is left of a TorchScript module, as a file and as source."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from .common import Speller, copied, named_inputs, type_of


def module_with(members: dict[str, Any], forward: str, body: Any = None) -> Any:
    """`forward` is source, which may call `body`: `define` looks names up in this frame."""
    holder = type("Small", (torch.nn.Module,), {"__module__": "__main__"})()  # torch compiles each class only once
    for name, member in members.items():
        if isinstance(member, torch.nn.Module):
            holder.add_module(name, member)
        elif member.requires_grad:
            holder.register_parameter(name, torch.nn.Parameter(copied(member)))
        else:
            holder.register_buffer(name, copied(member))
    module = torch.jit.script(holder.eval())
    module.define(forward)
    return module


@dataclass
class SmallModule:
    graph: Any  # takes the model's inputs, then the weights
    weights: dict[str, Any]
    names: list[str]
    parameters: list[str]  # the names, with their types and defaults
    inputs: tuple[Any, ...] | None

    def _forward(self) -> str:
        arguments = [*self.names, *(f"self.{name}" for name in self.weights)]
        return f"def forward({', '.join(['self', *self.parameters])}):\n    return body({', '.join(arguments)})\n"

    def save(self, path: str) -> None:
        module = module_with(self.weights, self._forward(), torch._C._create_function_from_graph("body", self.graph))
        torch._C._jit_pass_inline(module.forward.graph)
        module.save(path)

    def constants(self) -> dict[str, Any]:
        return {**self.weights, **named_inputs(self.inputs or ())}

    def listing(self) -> list[str]:
        lines = [f"weight {name}: {type_of(weight)}" for name, weight in self.weights.items()]
        return lines + self._ir().splitlines()

    def _ir(self) -> str:
        return str(self.graph.str(print_source_ranges=False))

    def source(self, speller: Speller) -> str:
        ir = self._ir().replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
        lines = [
            f'graph = torch._C.parse_ir("""\n{ir}""")',
            'body = torch._C._create_function_from_graph("body", graph)',
            'model = type("Small", (torch.nn.Module,), {})()',
            *(speller.weight(name, weight) for name, weight in self.weights.items()),
            "model = torch.jit.script(model.eval())",
            f"model.define({self._forward()!r})",
            "torch._C._jit_pass_inline(model.forward.graph)",
            "model.save(path)",
            speller.inputs((self.inputs or (), {})),
        ]
        return "\n".join(lines) + "\n"
