"""The model's lines behind one step of the wrapper, as they were when it was compiled."""

from __future__ import annotations

import re
from bisect import bisect_left
from typing import NamedTuple

from crashtriage.memory.python_objects import Flag, PyObject
from crashtriage.runtimes.fx.origins import Place, all_places
from crashtriage.runtimes.inductor.lowered_graph import LoweredNode, nodes_of, read_graph
from crashtriage.runtimes.inductor.wrapper import Step

_DIVISION = re.compile(r"div|remainder|fmod")
_LARGEST_GRAPH = 400_000  # characters, which is about 2,000 nodes
_MOST_MARKS = 64


class Origin(NamedTuple):
    place: Place
    visit: int = 0
    visit_count: int = 0


class Suspects(NamedTuple):
    """What makes one of a kernel's lines likelier than the others."""

    tensors: set[str | None]
    divisions: bool

    def include(self, node: LoweredNode) -> bool:
        return bool(self.tensors & node.operands or (self.divisions and _DIVISION.search(node.operator)))


def find_origins(compiled: PyObject, step: Step, steps: list[Step], suspects: Suspects) -> list[Origin]:
    """The likeliest first. `compiled` is the `CompiledFxGraph`."""
    origins = _from_the_graph(compiled, step, steps, suspects) or _from_the_line_map(compiled, step, steps)
    return list(dict.fromkeys(origins))


def _from_the_graph(compiled: PyObject, step: Step, steps: list[Step], suspects: Suspects) -> list[Origin]:
    printed = compiled.get("inductor_post_grad_graph_str")
    if printed is None or printed.field(0) > _LARGEST_GRAPH:
        return []
    graph = read_graph(printed.text())
    visit_counts = {node.place: node.visit + 1 for node in graph.values()}
    nodes = sorted(nodes_of(step, steps, graph), key=lambda node: not suspects.include(node))
    return [Origin(node.place, node.visit, visit_counts[node.place]) for node in nodes if node.place]


class _MarkedLines:
    """The line numbers in `cache_linemap`, read only where a search looks."""

    def __init__(self, marks: PyObject) -> None:
        self._marks = marks

    def __len__(self) -> int:
        return self._marks.length()

    def __getitem__(self, index: int) -> int:
        return self._marks.item(index).item(0).integer()


def _from_the_line_map(compiled: PyObject, step: Step, steps: list[Step]) -> list[Origin]:
    """Inductor marks the wrapper as it comes to each fused group, with the trace of the group's last node.

    It writes the call of a C++ kernel late: when it has come to the next of PyTorch's operators, and marked that.
    """
    marks, place = compiled["cache_linemap"], steps.index(step)
    lines = _MarkedLines(marks)
    start = bisect_left(lines, steps[place - 1].line) if place else 0
    end = bisect_left(lines, step.line)
    if not (step.kernel or "").startswith("cpp_"):
        return _marked(marks, range(max(end - 1, 0), end))
    if place + 1 < len(steps) and bisect_left(lines, steps[place + 1].line) == end:
        end -= 1
    # An operator with several results has a mark for each of them, after its call.
    earlier = _trace(marks, start - 1) if start else None
    own = [index for index in range(start, end)[:_MOST_MARKS] if _trace(marks, index) != earlier]
    return _marked(marks, own)


def _trace(marks: PyObject, index: int) -> str:
    trace = marks.item(index).item(1)
    return trace.text() if trace.has(Flag.STR) else ""


def _marked(marks: PyObject, indices: range | list[int]) -> list[Origin]:
    return [Origin(place) for index in indices for place in all_places(_trace(marks, index))[:1]]
