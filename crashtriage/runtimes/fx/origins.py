"""Where in the model a node was made, from the texts in its `meta`."""

from __future__ import annotations

import re
from typing import NamedTuple

from crashtriage.model.crash import Node

# File "/srv/model.py", line 18, in forward
#     scaled = hidden * self.gain
_TRACE_ENTRY = re.compile(r'File "([^"\n]+)", line (\d{1,9}), in ([^\n]+)(?:\n +(?! |File ")([^\n]+))?')
_NOT_THE_MODEL = re.compile(r"(?:^|/)(?:site|dist)-packages/torch(?:_tensorrt)?/|^<eval_with_key>|^torch/")
# Dynamo writes a module's path as an expression: L['self']._modules['blocks'][2], or getattr(L['self'].blocks, '2').
_EXPRESSION_ROOT = re.compile(r"^(?:getattr\()*(?:L\['\w+'\]|G(?=\[))")
_PATH_PART = re.compile(r"'([^']*)'|(\w+)")
_WRAPPERS = ("_modules", "_orig_mod")
_LONGEST_CHAIN = 8


class Place(NamedTuple):
    file: str
    line: int
    function: str
    text: str | None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def is_model_file(path: str) -> bool:
    """A model may come from an installed package, but PyTorch's own layers are not the place to look."""
    return not _NOT_THE_MODEL.search(path)


def all_places(stack_trace: str) -> list[Place]:
    """Innermost first."""
    entries = reversed(_TRACE_ENTRY.findall(stack_trace))
    return [Place(file, int(line), function, text.strip() or None) for file, line, function, text in entries]


def model_places(stack_trace: str) -> list[Place]:
    return [place for place in all_places(stack_trace) if is_model_file(place.file)]


def add_source(node: Node, places: list[Place]) -> None:
    if places:
        node.source, node.source_text = str(places[0]), places[0].text
        node.call_chain = [f"{place.function} at {place}" for place in places[1 : 1 + _LONGEST_CHAIN]]


def module_path(written: str) -> str | None:
    """As `get_submodule` takes it. The model itself has none."""
    root = _EXPRESSION_ROOT.match(written)
    if root is None:
        return written or None
    parts = [quoted or bare for quoted, bare in _PATH_PART.findall(written, root.end())]
    return ".".join(part for part in parts if part not in _WRAPPERS) or None
