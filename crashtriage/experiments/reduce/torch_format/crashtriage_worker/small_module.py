"""What is left of a TorchScript module, as a file and as source."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import torch

from .common import Speller, constants_of, copied, type_of

# A module's own list or dictionary, which is data if it is long: %scales : float[] = prim::Constant[value=[0.5, ...]]()
_TABLE = re.compile(r"(?P<start>%(?P<name>\S+) : .* = prim::Constant\[value=)(?P<items>[\[{].{40,})\]\(\)")
_ITEM = re.compile(r'"(?:[^"\\]|\\.)*"|-?\d[\d.e+-]*')  # "word" or -1.5e-05
_NO_RESULTS = re.compile(r"^( +) = ", re.MULTILINE)  # the start of " = prim::If(%ne)", which the parser refuses
_SOURCE_PLACE = re.compile(r'(?<=\)) # [^"\n]*$', re.MULTILINE)  # the end of "aten::relu(%x) # /src/model.py:21:27"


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

    def constants(self) -> list[dict[str, Any]]:
        tables = [
            {"name": table["name"], "size": len(_ITEM.findall(table["items"])), "is_float": False}
            for table in _TABLE.finditer(_printed(self.graph))
        ]
        return constants_of(self.weights, self.inputs or ()) + tables

    def listing(self) -> list[str]:
        lines = [f"weight {name}: {type_of(weight)}" for name, weight in self.weights.items()]
        return lines + _TABLE.sub(r"\g<start>...]()", _printed(self.graph)).splitlines()

    def source(self, speller: Speller) -> str:
        ir = _TABLE.sub(
            lambda table: table[0] if table["name"] in speller.real else _made_up(table), _printed(self.graph)
        )
        ir = ir.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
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


def _printed(graph: Any) -> str:
    """Without the paths of the source, and in a form that `parse_ir` takes."""
    return _NO_RESULTS.sub(r"\1", _SOURCE_PLACE.sub("", str(graph)))


def _made_up(table: re.Match[str]) -> str:
    def item(match: re.Match[str]) -> str:
        if match[0].startswith('"'):
            return f'"text{match.start()}"'
        return "1." if "float" in table["start"] else "1"

    return f"{table['start']}{_ITEM.sub(item, table['items'])}]()"
