"""TorchScript in text: lines of its IR, and the traceback that its interpreter adds to an error."""

from crashtriage.model.crash import Crash, Node, Thrown
from crashtriage.model.enums import Component, Kind, NodeRuntime
from crashtriage.text.markers import log_level
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import Parser, Passage, Trust
from crashtriage.text.traces.tracebacks import FRAME, RAISED

# %5 : Tensor = aten::add(%x, %y, %3) # model.py:12:15
_IR_NODE = lazy(r"%[^=]{0,500}= (\w+::\w+).*")
_SOURCE_COMMENT = lazy(r" # (\S+:\d+:\d+)")
_TORCH_CALL = lazy(r"torch\.(\w+)\b(?!\.)")
_PATIENCE = 60  # lines of source between two frames


def node_in(line: str) -> Node | None:
    match = _IR_NODE.match(line, max(line.find("%"), 0))
    if match is None:
        return None
    source = _SOURCE_COMMENT.search(line)
    ir = match[0].partition(" # ")[0].removesuffix(" (ctx.AddLayer)")
    return Node(match[1], ir, source[1] if source else None, runtime=NodeRuntime.TORCHSCRIPT)


def _called(code: str, underline: str, place: str | None) -> Node | None:
    call = _TORCH_CALL.match(code[underline.find("~") :])
    if call is None:
        return None
    return Node(f"aten::{call[1]}", source=place, source_text=code.strip(), runtime=NodeRuntime.TORCHSCRIPT)


def _parse_traceback(lines: list[str], start: int) -> Passage | None:
    """The last `<--- HERE` is the innermost, and the real error follows it."""
    crash, place, last = Crash(Kind.EXCEPTION), None, start
    for index in range(start + 1, len(lines)):
        line = lines[index]
        if match := FRAME.match(line):
            place, last = f"{match[1]}:{match[2]}", index
        elif line.endswith("<--- HERE"):
            code, last = lines[index - 1], index
            crash.node = node_in(code) or _called(code, line, place)
        elif raised := RAISED.match(line):
            crash.exception, last = Thrown(raised[1], raised[2]) if raised[2] else None, index
            break
        elif index - last > _PATIENCE or log_level(line):
            break
    if crash.exception is None and crash.node is None:
        crash.kind = Kind.INCOMPLETE
    crash.activity.component = Component.TORCH_JIT
    return Passage(start, last + 1, crash, Trust.THROW_SITE)


STACK_PARSERS = (
    Parser(
        (
            "operation failed in the TorchScript interpreter",
            "operation failed in interpreter",
            "Traceback of TorchScript",
        ),
        _parse_traceback,
    ),
)
