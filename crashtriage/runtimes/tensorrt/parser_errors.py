"""An error of TensorRT's ONNX parser: a heading, a dump of the node, the importer's site and the reason.

While parsing node number 4 [ScatterBEV -> "479"]:
--- Begin node ---
name: "scatter_0"
--- End node ---
ERROR: builtin_op_importers.cpp:4951 In function importFallbackPluginImporter:
[8] Assertion failed: creator && "Plugin not found"
"""

import re

from crashtriage.model.crash import Activity, Assertion, Crash, Node, Thrown
from crashtriage.model.enums import Component, Kind, NodeRuntime, Phase
from crashtriage.runtimes.tensorrt.errors import message_in, site_in
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import LONGEST_MESSAGE, Parser, Passage, Trust

ERROR_TYPE = "ONNX parser error"
UNKNOWN_OPERATOR = "node"
_HEADING = lazy(r'While parsing node number \d+ \[(\w+)(?: -> "([^"]*)")?')
_NODE_FIELD = lazy(r'(?:^|: )(name|op_type): "([^"]*)"$|^Node name: (.*)')  # an attribute's name is indented
_SITE = lazy(r"([\w.]{1,100}):(\d{1,9}) In function (\w+):(.*)")
_REASON = lazy(r"\s*\[\d\] (.+)")
# What the parser's `get_error` gives: In node 5 with name: fold and operator: Col2Im (checkFallback): INVALID_NODE: ...
_SUMMARY = lazy(
    r"(?:In node -?\d+ (?:with name: (.{0,500}?) and operator: (\w*) )?|(?=\(\w+\): MODEL_DESERIALIZE))"
    r"\((\w+)\): [A-Z_]+: (.*)"
)
_INVALID_NODE = lazy(r"Invalid Node - (.*)")
_IMPORTER = lazy(r"(?:import|check)(?!Model|Input|Fallback|Local|Spatial)([A-Z]\w+)")
_DUMP_REACH = 120


def _parse_block(lines: list[str], start: int) -> Passage | None:
    node: Node | None = None
    last = start
    for index in range(start, min(start + _DUMP_REACH, len(lines))):
        line = lines[index][:LONGEST_MESSAGE]
        if heading := _HEADING.search(line):
            if index > start:
                break
            node = Node(heading[1], name=heading[2], runtime=NodeRuntime.ONNX)
        if field := _NODE_FIELD.search(line):
            node, last = _with_field(node, field[1], field[2] or field[3]), index
        elif site := _SITE.search(line):
            return _finish(lines, start, index, site, node)
    if not (heading := _HEADING.search(lines[start])):
        return None
    return _passage(start, last + 1, lines[start][heading.start() :], None, node)


def _with_field(node: Node | None, key: str | None, value: str) -> Node:
    node = node or Node(UNKNOWN_OPERATOR, runtime=NodeRuntime.ONNX)
    if key == "op_type":
        node.kind = value
    else:
        node.name = value or node.name
    return node


def _finish(lines: list[str], start: int, index: int, site: re.Match[str], node: Node | None) -> Passage | None:
    nearby = enumerate([site[4], *lines[index + 1 : index + 3]], index)
    end, reason = next(((at + 1, match[1]) for at, line in nearby if (match := _REASON.match(line))), (index + 1, None))
    if reason is None:
        return _passage(start, end, site[0], None, node) if node or "mporter" in site[1] else None
    if invalid := _INVALID_NODE.match(reason):
        # The real reason is on the next line.
        node = node or Node(UNKNOWN_OPERATOR, name=invalid[1], runtime=NodeRuntime.ONNX)
        detail = lines[end].strip() if end < len(lines) and not lines[end].startswith(("[E]", "[TRT]")) else ""
        message = f"{message_in(detail) or detail}\n{reason}".strip()
        return _passage(start, end + bool(detail), message, site_in(detail), node)
    expression, node = reason.removeprefix("Assertion failed: "), node or node_of_importer(site[3])
    return _passage(start, end, reason, Assertion(reason, expression, site[1], int(site[2]), site[3]), node)


def _parse_summary(lines: list[str], start: int) -> Passage | None:
    match = _SUMMARY.search(lines[start][:LONGEST_MESSAGE])
    if match is None:
        return None
    node = Node(match[2], name=match[1] or None, runtime=NodeRuntime.ONNX) if match[2] else None
    node = node or node_of_importer(match[3])
    failed = Assertion(match[4], match[4].removeprefix("Assertion failed: "), function=match[3])
    return _passage(start, start + 1, match[4], failed if failed.expression != failed.text else None, node)


def node_of_importer(function: str) -> Node | None:
    """Each operator has its own function: importGather, or checkGather."""
    importer = _IMPORTER.fullmatch(function)
    return Node(importer[1], runtime=NodeRuntime.ONNX) if importer else None


def _passage(start: int, end: int, message: str, assertion: Assertion | None, node: Node | None) -> Passage:
    crash = Crash(
        Kind.EXCEPTION, exception=Thrown(ERROR_TYPE, message[:LONGEST_MESSAGE]), assertion=assertion, node=node
    )
    crash.activity = Activity(Phase.PARSING, component=Component.ONNX_PARSER)
    return Passage(start, end, crash, Trust.THROW_SITE, is_logged=True)


PARSERS = (
    Parser(("While parsing node number", "--- Begin node", "\nop_type: ", " In function "), _parse_block),
    Parser(("In node ", "): MODEL_DESERIALIZE"), _parse_summary),
)
