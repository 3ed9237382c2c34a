"""IR as text, in the form that `str(graph)` gives."""

from __future__ import annotations

from typing import Iterable, Iterator, Sequence

from crashtriage.memory.reader import UNREADABLE, attempt, require, valid
from crashtriage.model.crash import FAILING_MARK, Node
from crashtriage.model.enums import NodeRuntime
from crashtriage.runtimes.torchscript.ir import PROBE, Ir

_DEEPEST_BLOCK = 60
_MOST_NEIGHBOURS = 8
_NOT_OPERATORS = ("prim::Param", "prim::Return", "prim::Constant")


def _declared(ir: Ir, values: Iterable[int], separator: str = ", ") -> str:
    return separator.join(map(ir.declaration, values))


def _named(ir: Ir, values: Iterable[int]) -> str:
    return ", ".join(map(ir.name, values))


def node_line(ir: Ir, node: int, without_probes: bool = False) -> str:
    kind = ir.kind(node)
    attributes = ", ".join(attempt(lambda: ir.attributes(node), [UNREADABLE]))
    head = f"{_declared(ir, ir.outputs(node))} = {kind}"
    if attributes:
        head += f"[{attributes}]"
    inputs = ir.operands(node) if without_probes else ir.inputs(node)
    return f"{head}({_named(ir, inputs)})"


def located_line(ir: Ir, node: int) -> str:
    return node_line(ir, node) + attempt(lambda: f" # {ir.place(node)}", "")


def nested_nodes(ir: Ir, nodes: Iterable[int], depth: int = 0) -> Iterator[int]:
    require(depth < _DEEPEST_BLOCK)
    for node in nodes:
        yield node
        for block in ir.blocks(node):
            yield from nested_nodes(ir, ir.nodes(block), depth + 1)


def node_lines(ir: Ir, node: int, failing: int = 0, depth: int = 1) -> list[str]:
    """The node with its nested blocks. One bad node costs its own lines only."""
    indent = "  " * depth

    def lines() -> list[str]:
        require(depth < 2 * _DEEPEST_BLOCK)
        mark = FAILING_MARK if node == failing else ""
        text = [indent + located_line(ir, node) + mark]
        for index, block in enumerate(ir.blocks(node)):
            text.append(f"{indent}  block{index}({_declared(ir, ir.parameters(block))}):")
            for inner in ir.nodes(block):
                text += node_lines(ir, inner, failing, depth + 2)
            text.append(f"{indent}    -> ({_named(ir, ir.results(block))})")
        return text

    return attempt(lines, [indent + UNREADABLE])


def listing(ir: Ir, inputs: Sequence[int], nodes: Sequence[int], outputs: Sequence[int], failing: int = 0) -> list[str]:
    lines = ["graph(" + _declared(ir, inputs, ",\n      ") + "):"]
    for node in nodes:
        lines += node_lines(ir, node, failing)
    return [*lines, f"  return ({_named(ir, outputs)})"]


def graph_lines(ir: Ir, graph: int) -> list[str]:
    block = ir.top_block(graph)
    return listing(ir, ir.parameters(block), ir.nodes(block), ir.results(block))


def cut_around_failure(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    body = lines[1:-1]
    centre = next((index for index, line in enumerate(body) if line.endswith(FAILING_MARK)), 0)
    start = max(min(centre - most * 2 // 3, len(body) - most), 0)
    after = len(body) - start - most
    return [lines[0], *_left_out(start), *body[start : start + most], *_left_out(after), lines[-1]]


def _left_out(count: int) -> list[str]:
    return [f"  ... {count} lines left out"] if count > 0 else []


def describe_node(ir: Ir, node: int) -> Node:
    described = Node(ir.kind(node), attempt(lambda: node_line(ir, node, without_probes=True), None))
    described.runtime = NodeRuntime.TORCHSCRIPT
    place = attempt(lambda: ir.place(node), None)
    if place:
        described.source, described.source_text = str(place), place.text
    described.call_chain = attempt(lambda: ir.call_chain(node), [])
    described.neighbours = attempt(lambda: _neighbours(ir, node), [])
    return described


def _users(ir: Ir, node: int) -> list[int]:
    return [user for value in ir.outputs(node) for user in ir.users(value)]


def _neighbours(ir: Ir, node: int) -> list[str]:
    near = list(valid(ir.producer, ir.operands(node)))
    for user in _users(ir, node):
        near += _users(ir, user) if ir.kind(user).startswith(PROBE) else [user]
    operators = [other for other in dict.fromkeys(near) if ir.kind(other) not in _NOT_OPERATORS]
    return [node_line(ir, other, without_probes=True) for other in operators[:_MOST_NEIGHBOURS]]
