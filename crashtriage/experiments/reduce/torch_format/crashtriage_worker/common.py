"""What both formats share: the cut that is asked for, and tensors as Python source."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

SCRIPT_START = """\
import operator
from math import inf, nan

import torch

torch.manual_seed(0)


def made_up(shape, dtype):
    return (torch.rand(shape) * 0.9 + 0.1 if dtype.is_floating_point else torch.ones(shape)).to(dtype)


"""


@dataclass
class Cut:
    """As in crashtriage's graph.py."""

    kept: list[int]
    bypasses: dict[str, str]
    loose: list[str]
    adds_inputs: bool  # for the loose values, which are otherwise stored


class Source(str):
    """Text that stands for itself in the repr of a list or a call."""

    def __repr__(self) -> str:
        return str(self)


class Speller:
    """Writes tensors as source, with made-up values but for those named in `real`."""

    def __init__(self, real: list[str], most_values: int) -> None:
        self.real, self._most_values = set(real), most_values
        self.large_values: dict[str, Any] = {}

    def tensor(self, name: str, tensor: Any) -> Source:
        shape, values = list(tensor.shape), tensor.detach().flatten()
        if name not in self.real or not len(values):
            text = f"made_up({shape}, {tensor.dtype})"
        elif bool((values == values[0]).all()):
            text = f"torch.full({shape}, {values[0].item()}, dtype={tensor.dtype})"
        elif len(values) <= self._most_values:
            text = f"torch.tensor({tensor.tolist()}, dtype={tensor.dtype})"
        else:
            self.large_values[name] = tensor.detach().clone()
            text = f"large_values[{name!r}]"
        return Source(text if tensor.device.type == "cpu" else f"{text}.to({str(tensor.device)!r})")

    def weight(self, name: str, tensor: Any) -> str:
        """A statement that gives it to `model`."""
        if tensor.requires_grad:
            return f"model.register_parameter({name!r}, torch.nn.Parameter({self.tensor(name, tensor)}))"
        return f"model.register_buffer({name!r}, {self.tensor(name, tensor)})"

    def inputs(self, inputs: Any) -> str:
        """A statement that sets `args` and `kwargs`."""
        leaves, layout = pytree.tree_flatten(inputs)
        spelled = [
            self.tensor(_input_name(place), leaf) if torch.is_tensor(leaf) else leaf
            for place, leaf in enumerate(leaves)
        ]
        return f"args, kwargs = {pytree.tree_unflatten(spelled, layout)!r}"


def _input_name(place: int) -> str:
    return f"input {place}"


def constants_of(weights: dict[str, Any], inputs: Any) -> list[dict[str, Any]]:
    """With the fields of crashtriage's Constant."""
    leaves = enumerate(pytree.tree_leaves(inputs))
    tensors = {**weights, **{_input_name(place): leaf for place, leaf in leaves if torch.is_tensor(leaf)}}
    return [
        {"name": name, "size": tensor.numel(), "is_float": tensor.is_floating_point()}
        for name, tensor in tensors.items()
    ]


def recorded_inputs(path: str) -> Any:
    """Those of the command's last call of the model, or None."""
    return torch.load(path, weights_only=False) if os.path.exists(path) else None


def copied(value: Any) -> Any:
    """Apart from the larger tensors that its own may be views of, and safe from operators that work in place."""
    return pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), value)


def type_of(tensor: Any) -> str:
    return f"{str(tensor.dtype).replace('torch.', '')}{list(tensor.shape)}"
