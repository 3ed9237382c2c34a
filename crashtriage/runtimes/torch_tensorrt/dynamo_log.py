"""The partition in the Dynamo frontend's debug log, and the place in it of the node being converted.

Converting submodule: _run_on_acc_0
 Input shapes: [(1, 3, 16, 16)]
 graph():
    %erf : [num_users=1] = call_function[target=torch.ops.aten.erf.default](args = (%relu,), kwargs = {})
    return erf
"""

import re
from itertools import islice, takewhile

from crashtriage.model.crash import FAILING_MARK, Crash, Node, Segment
from crashtriage.model.enums import NodeRuntime, Phase
from crashtriage.text.hooks import Surroundings
from crashtriage.text.patterns import lazy

_HEADING = lazy(r"(?:Converting submodule|Submodule name): (\w+)")
_NODE = lazy(r"(%\w+) : .*?= (\w+)\[target=(?:torch\.ops\.)?([^\]]*)\](?:\(args = \((.*?),?\), kwargs = \{(.*)\}\))?")
_SHAPE = lazy(r"(?:'(min|opt|max)_shape': )?(?:torch\.Size)?\(\[?((?:\d{1,18}(?:, ?)?)*)\]?\)")
_VALUE = lazy(r"%\w+")
_CONTEXT_LINES, _MOST_INPUTS, _MOST_NEIGHBOURS = 15, 16, 12
_NOT_IN_A_PARTITION = (Phase.EXPORT, Phase.LOWERING, Phase.PARTITIONING, Phase.FINISHED, Phase.RUNTIME, None)


def add_partition(crash: Crash, around: Surroundings) -> None:
    if crash.segment or crash.activity.phase in _NOT_IN_A_PARTITION or "Input shapes: " not in around.text:
        return
    lines = [*around.before, *around.own]
    starts = [index for index, line in enumerate(lines[:-2]) if "ubmodule" in line and _HEADING.search(line)]
    if not starts:
        return
    heading, shapes = lines[starts[-1] : starts[-1] + 2]
    nodes = list(takewhile(bool, map(_NODE.search, islice(lines, starts[-1] + 3, None))))
    graph = [_as_line(node) for node in nodes if node]
    crash.segment = Segment(
        name=heading.rpartition(": ")[2].strip(),
        target="TensorRT",
        inputs=[node[1] for node in nodes if node and node[2] == "placeholder"][:_MOST_INPUTS],
        shapes=_shapes(shapes),
        operators=list(dict.fromkeys(node[3] for node in nodes if node and node[2] == "call_function")),
        ir=_listing(graph, crash.node),
    )


def _as_line(node: re.Match[str]) -> str:
    """In the form that a node read from memory has."""
    name, op, target, arguments, keywords = node.groups()
    if arguments is None:
        return f"{name} = {op}[target={target}]()"
    return f"{name} = {target}({', '.join(filter(None, (arguments, keywords)))})"


def _shapes(line: str) -> dict[str, list[list[int]]]:
    found = _SHAPE.findall(line.partition("Input shapes: ")[2])
    names = ("min", "opt", "max") if any(name for name, _ in found) else ("opt",)
    shapes = {
        wanted: [list(map(int, re.findall(r"\d+", sizes))) for name, sizes in found if name in (wanted, "")]
        for wanted in names
    }
    return {name: listed[:_MOST_INPUTS] for name, listed in shapes.items() if listed}


def _listing(graph: list[str], node: Node | None) -> str | None:
    """Also gives the node its line and its neighbours."""
    names = [line.partition(" = ")[0] for line in graph]
    place = 0
    if node and node.runtime == NodeRuntime.FX and f"%{node.name}" in names:
        place = names.index(f"%{node.name}")
        node.ir = graph[place]
        inputs = _VALUE.findall(node.ir)[1:]
        producers = [line for name, line in zip(names, graph, strict=True) if name in inputs]
        users = [line for line in graph[place + 1 :] if names[place] in _VALUE.findall(line)]
        node.neighbours = [*producers, *users][:_MOST_NEIGHBOURS]
        graph = [*graph[:place], node.ir + FAILING_MARK, *graph[place + 1 :]]
    start, end = max(place - _CONTEXT_LINES, 0), place + _CONTEXT_LINES + 1
    before = ["..."] if start else []
    after = ["..."] if end < len(graph) else []
    return "\n".join([*before, *graph[start:end], *after]) or None
