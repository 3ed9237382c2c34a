"""Which nodes of the lowered graph went into a kernel. Inductor records this only when asked, so it is worked out.

Calls to PyTorch's own operators cut the wrapper into stretches. A node runs after each such call that it depends on,
and before each that depends on it, which leaves it a few stretches, and mostly one.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from crashtriage.runtimes.fx.origins import Place
from crashtriage.runtimes.inductor.kernel_names import operators_of
from crashtriage.runtimes.inductor.wrapper import Step

# "# File: /srv/model.py:16 in forward, code: return x * y", or a comment that says that there is no such line
_PLACE = re.compile(r" *# (?:.*?File: (.+?):(\d{1,9}) in (\S+), code: (.*)|No stacktrace found.*)")
# mul: "f32[8][1]cpu" = torch.ops.aten.mul.Tensor(sigmoid, addmm_1);  sigmoid = None
_NODE = re.compile(r' +(\w+)(?:: "[^"]*")? = (?:torch\.ops\.(\w+\.\w+)[.\w]*)?([^;]*)')
_WORD = re.compile(r"[A-Za-z_]\w*")
_VIEWS = re.compile(
    r"aten\.(?:permute|t|transpose|view|_unsafe_view|reshape|expand|slice|select|(?:un)?squeeze|alias|as_strided|split\w*)"
)


@dataclass
class LoweredNode:
    operator: str  # aten.mul; empty for what is no operator, such as taking an item of a tuple
    inputs: list[str]
    place: Place | None
    visit: int  # how many times the graph had come to that line before, as it does in each of a model's blocks
    earliest: int = 0  # the stretches in which it may run
    latest: int = 0
    operands: set[str] = field(default_factory=set)  # its inputs, and what they are views of

    @property
    def computes(self) -> bool:
        return bool(self.operator) and not _VIEWS.fullmatch(self.operator)


def read_graph(text: str) -> dict[str, LoweredNode]:
    """From `print_readable`. Subgraphs, which follow the main one, are left out."""
    nodes: dict[str, LoweredNode] = {}
    visits: dict[Place | None, int] = {}
    place = None
    for line in text.partition("\n        return ")[0].split("\n"):
        if comment := _PLACE.match(line):
            file, number, function, code = comment.groups()
            previous, place = place, Place(file, int(number), function, code.strip()) if file else None
            if place != previous:
                visits[place] = visits.get(place, -1) + 1
        elif match := _NODE.match(line):
            node = LoweredNode(match[2] or "", _WORD.findall(match[3]), place, visits.get(place, 0))
            views = [nodes[name] for name in node.inputs if name in nodes and not nodes[name].computes]
            node.operands = set(node.inputs).union(*(view.operands for view in views))
            nodes[match[1]] = node
    return nodes


def nodes_of(step: Step, steps: list[Step], graph: dict[str, LoweredNode]) -> list[LoweredNode]:
    """Only those that can be nowhere else."""
    calls = [other for other in steps if other.operator]
    operators = {call.operator for call in calls}
    called = [node for node in graph.values() if node.operator in operators]
    is_in_order = [node.operator for node in called] == [call.operator for call in calls]
    if not is_in_order or not all(map(_has_the_same_weights, called, calls)):
        calls, called = [], []
    if step.operator:
        return [called[calls.index(step)]] if calls else []
    _bound_stretches(graph, called)
    stretches: dict[int, list[Step]] = {}
    stretch = 0
    for other in steps:
        if other.kernel:
            stretches.setdefault(stretch, []).append(other)
        elif calls:
            stretch += 1
    fused = [node for node in graph.values() if node.computes and node.operator not in operators]
    own = next(number for number, kernels in stretches.items() if step in kernels)
    return [node for node in fused if node.earliest <= own <= node.latest and _homes(node, stretches) == [step]]


def _has_the_same_weights(node: LoweredNode, call: Step) -> bool:
    """The scheduler may swap calls of one operator. The graph's inputs keep their names, and so give that away."""
    inputs = {name for name in node.operands if name.startswith(("arg", "primals_"))}
    passed = {name for name in call.arguments if name.startswith(("arg", "primals_"))}
    return passed <= inputs


def _bound_stretches(graph: dict[str, LoweredNode], called: list[LoweredNode]) -> None:
    numbers = {id(node): number for number, node in enumerate(called)}
    for node in graph.values():
        node.earliest = max((graph[name].earliest for name in node.inputs if name in graph), default=0)
        node.latest = len(called)
        if id(node) in numbers:
            node.earliest, node.latest = numbers[id(node)] + 1, numbers[id(node)]
    for node in reversed(graph.values()):
        for name in graph.keys() & node.inputs:
            graph[name].latest = min(graph[name].latest, node.latest)


def _homes(node: LoweredNode, stretches: dict[int, list[Step]]) -> list[Step]:
    """The kernels that may hold the node. Their names decide, unless it is a part of a larger operator."""
    kernels = [kernel for number in range(node.earliest, node.latest + 1) for kernel in stretches.get(number, ())]
    name = node.operator.partition(".")[2]
    return [kernel for kernel in kernels if name in operators_of(kernel.kernel or "")] or kernels
