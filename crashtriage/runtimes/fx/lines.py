"""FX in text: the node that an interpreter or a lowering adds to an error."""

from crashtriage.model.crash import Crash, Node
from crashtriage.model.enums import Kind, NodeRuntime
from crashtriage.text.hooks import Surroundings
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import Parser, Passage, Trust, passage_of_rows, run_of
from crashtriage.text.traces.tracebacks import FRAME

# While executing %eq : [num_users=1] = call_function[target=torch.ops.aten.eq.Scalar](args = (%x, -100), ...
_EXECUTING = lazy(r"While executing %(\w+) : .{0,200}?call_(\w+)\[target=([^\]]{1,200})\]")
_LOWERED = lazy(r"(?m)^ *target: (\w+\.[\w.]+)$")  # below Inductor's LoweringException
_MODEL_TRACEBACK = lazy(r"\s+\S")
_LONGEST_NODE = 10_000  # its arguments may hold a table of all tensors


def _parse_model_traceback(lines: list[str], start: int) -> Passage | None:
    """It shows where the node was made, and is no failure of its own."""
    rows = list(run_of(lines, start + 1, _MODEL_TRACEBACK, patience=0))
    return passage_of_rows(start, rows, Crash(Kind.INCOMPLETE), Trust.THROW_SITE)


def amend(crash: Crash, around: Surroundings) -> None:
    if crash.exception is None:
        return
    lines = [*around.own, *around.after]
    if "While executing %" in around.text and (node := _executed_node(lines)):
        crash.node = node
    elif "LoweringException" in around.text and (lowered := _LOWERED.search("\n".join(lines))):
        crash.node = Node(lowered[1], runtime=NodeRuntime.FX)


def _executed_node(lines: list[str]) -> Node | None:
    for index, line in enumerate(lines):
        if match := _EXECUTING.search(line, 0, _LONGEST_NODE):
            node = Node(match[3].removeprefix("torch.ops."), name=match[1], runtime=NodeRuntime.FX)
            _add_source(node, lines[index + 1 :])
            return node
    return None


def _add_source(node: Node, lines: list[str]) -> None:
    start = next((index for index, line in enumerate(lines) if line.startswith("Original traceback:")), len(lines))
    for index, _ in run_of(lines, start + 1, _MODEL_TRACEBACK, patience=0):
        place = FRAME.match(lines[index])
        if place and "/torch/" not in place[1]:
            node.source = f"{place[1]}:{place[2]}"
            node.source_text = "".join(lines[index + 1 : index + 2]).strip() or None


STACK_PARSERS = (Parser(("Original traceback:",), _parse_model_traceback),)
