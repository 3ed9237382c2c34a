"""A small graph of the failing node's neighbourhood, or of the layers being fused."""

import re

from crashtriage.model.crash import Crash, Layer, Node

_VALUE = re.compile(r"%[\w.]+")
_KIND = re.compile(r"= ([\w:.]+)")
_MOST_LAYERS = 8


def _label(text: str) -> str:
    # Only characters that mean nothing to Mermaid or HTML.
    return '"' + (re.sub(r"[^A-Za-z0-9 _./:,=+-]", "", text)[:60].strip() or "?") + '"'


def graph(crash: Crash) -> str | None:
    if crash.node and crash.node.ir and crash.node.ir.startswith("%"):
        lines = _around_node(crash.node)
    elif any(len(group) > 1 for group in crash.activity.layer_groups) or len(crash.activity.layer_groups) > 1:
        lines = _layers(crash.activity.layer_groups, crash.activity.step or "")
    else:
        return None
    return (
        "\n".join(["flowchart LR", *(f"  {line}" for line in lines), "  style failing stroke:#d1242f,stroke-width:3px"])
        if len(lines) > 1
        else None
    )


def _around_node(node: Node) -> list[str]:
    outputs, _, call = (node.ir or "").partition(" = ")
    shapes = {tensor.name: f"{tensor.dtype} {'x'.join(map(str, tensor.shape or []))}" for tensor in node.tensors}
    lines, unexplained = [f"failing[{_label(node.kind)}]"], dict(shapes)
    for index, neighbour in enumerate(node.neighbours):
        defined, _, used = neighbour.partition(" = ")
        box = f"n{index}[{_label(kind[1] if (kind := _KIND.search(neighbour)) else '')}]"
        if feeding := [value for value in _VALUE.findall(defined) if value in _VALUE.findall(call)]:
            lines.append(f"{box} -->|{_label(unexplained.pop(feeding[0], feeding[0]))}| failing")
        elif set(_VALUE.findall(outputs)) & set(_VALUE.findall(used)):
            lines.append(f"failing --> {box}")
    for index, (name, shape) in enumerate(unexplained.items()):
        lines.append(f"i{index}([{_label(name or '')}]) -->|{_label(shape)}| failing")
    return lines


def _layers(groups: list[list[Layer]], step: str) -> list[str]:
    lines = [f"failing[{_label(step)}]"]
    for number, group in enumerate(groups):
        lines.append(
            f"subgraph g{number}[{_label(('first side', 'second side')[number] if len(groups) == 2 else 'layers')}]"
        )
        lines += [f"  g{number}l{index}[{_label(layer.name)}]" for index, layer in enumerate(group[-_MOST_LAYERS:])]
        lines += ["end", f"g{number} --> failing"]
    return lines
