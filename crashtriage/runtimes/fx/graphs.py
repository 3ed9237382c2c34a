"""What a `torch.fx.Graph` holds, at a cost that does not grow with it."""

from __future__ import annotations

import re
from itertools import islice
from typing import Iterator

from crashtriage.memory.python_objects import PyObject
from crashtriage.memory.reader import require, valid
from crashtriage.model.crash import FAILING_MARK
from crashtriage.runtimes.fx.nodes import CALLS, kind_of, line_of, op_of
from crashtriage.runtimes.fx.values import function_name

_MOST_WALKED, _MOST_SEARCHED, _MOST_OPERATORS, _CONTEXT_LINES = 300, 1500, 200, 15


def walk(start: PyObject, link: str = "_next", most: int = _MOST_WALKED) -> Iterator[PyObject]:
    """The nodes after `start`, or with `_prev` those before it. They form a ring with the graph's `_root`."""
    node = start[link]
    for _ in range(most):
        if op_of(node) == "root":
            return
        yield node
        node = node[link]


def operators(graph: PyObject) -> list[str]:
    index = graph.get("_find_nodes_lookup_table")
    if index is None:  # before torch 2.4
        return list(dict.fromkeys(kind_of(node) for node in walk(graph["_root"]) if op_of(node) in CALLS))
    groups = [key for key, nodes in index["table"].table().items(_MOST_OPERATORS) if nodes.length()]
    return [function_name(key.item(1)) for key in groups if key.item(0).text() == "call_function"]


def calls_to(graph: PyObject, kind: re.Pattern[str]) -> list[PyObject]:
    """In the graph's order. Raises `Unreadable` if the graph is too large to be sure of them all."""
    require(graph["_len"].integer() <= _MOST_SEARCHED)
    nodes = walk(graph["_root"], most=_MOST_SEARCHED)
    return [node for node in nodes if op_of(node) in CALLS and kind.fullmatch(kind_of(node))]


def listing(graph: PyObject, failing: PyObject | None) -> str:
    """The lines around the failing node, or with none, the first ones."""
    if failing is None:
        return "\n".join(_lines(walk(graph["_root"]), 2 * _CONTEXT_LINES))
    before, after = _lines(walk(failing, "_prev"), _CONTEXT_LINES), _lines(walk(failing), _CONTEXT_LINES)
    return "\n".join([*reversed(before), line_of(failing) + FAILING_MARK, *after])


def _lines(nodes: Iterator[PyObject], most: int) -> list[str]:
    lines = list(valid(line_of, islice(nodes, most)))
    return lines if next(nodes, None) is None else [*lines, "..."]
