"""Python and TorchScript tracebacks."""

import re

from crashtriage.model import Crash, Node, PythonFrame, Thrown
from crashtriage.text.activity import node_in
from crashtriage.text.markers import log_level
from crashtriage.text.traces.piece import Parser, Piece

_FRAME = re.compile(r'\s*File "(.*)", line (\d{1,9})(?:, in (.*))?')
_RAISED = re.compile(
    r"\s*((?:\w+\.){0,12}\w*(?:Error|Exception|Interrupt|Exit|Iteration|Failed|Unsupported))(?::\s*(.*))?$"
)
_ANY_RAISED = re.compile(r"((?:\w+\.){0,12}[A-Z]\w*)(?:: (.*))?$")
_NOTEBOOK_FRAME = re.compile(r"(?:File ([^\s\"]+):|Cell In ?\[\d+\], line )(\d{1,9})(?:, in ([\w.<>]+))?")
# A paste may have lost the heading, or all but the last line.
_STARTS = re.compile(r'Traceback \(most recent call last\)|^\s*File "[^"]*", line \d+, in |^\s*RuntimeError: ')
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_TORCHSCRIPT = "The following operation failed in the TorchScript interpreter"
_NOT_FAILURES = ("KeyboardInterrupt", "SystemExit")
_PATIENCE, _LONGEST_MESSAGE = 12, 4000


def _parse(lines: list[str], start: int) -> Piece | None:
    if not _STARTS.search(lines[start][:1000]):
        return None
    frames: list[PythonFrame] = []
    last = start
    for index in range(start, len(lines)):
        line = lines[index]
        if match := _FRAME.match(line):
            frames.append(PythonFrame(match[1], int(match[2]), match[3] or "<module>"))
            last = index
        elif match := _NOTEBOOK_FRAME.match(line):
            frames.append(PythonFrame(match[1] or "<stdin>", int(match[2]), match[3] or "<module>"))
            last = index + _PATIENCE  # it shows more source
        elif raised := _RAISED.match(line) or (frames and _ANY_RAISED.match(line)):
            crash = Crash("exception", python_frames=frames[::-1], exception=Thrown(raised[1], raised[2] or None))
            return _finish(lines, Piece(start, index + 1, crash))
        elif index - last > _PATIENCE:
            break
    return Piece(start, min(last + 1, len(lines)), Crash("incomplete"))


def _finish(lines: list[str], piece: Piece) -> Piece:
    thrown = piece.crash.exception or Thrown()
    if _TORCHSCRIPT in (thrown.message or ""):
        _read_torchscript(lines, piece)
    elif not thrown.message and lines[piece.end - 1].endswith(":") and piece.end < len(lines):
        thrown.message = lines[piece.end].strip("= ") or None
    thrown.message = thrown.message and thrown.message[:_LONGEST_MESSAGE]
    # An error that led to another is only a step towards the last.
    if thrown.type in _NOT_FAILURES or any(
        line.lstrip().startswith(_CHAINED) for line in lines[piece.end : piece.end + 3]
    ):
        piece.crash = Crash("incomplete")
    return piece


def _read_torchscript(lines: list[str], piece: Piece) -> None:
    """The last `<--- HERE` is the innermost, and the real error follows it."""
    place, last = None, piece.end
    for index in range(piece.end, len(lines)):
        line = lines[index]
        if match := _FRAME.match(line):
            place, last = f"{match[1]}:{match[2]}", index
        elif line.endswith("<--- HERE"):
            code, last = lines[index - 1], index
            piece.crash.node = node_in(code) or _called(code, line, place)
        elif raised := _RAISED.match(line):
            piece.crash.exception, piece.end = Thrown(raised[1], raised[2]), index + 1
            return
        elif index - last > 5 * _PATIENCE or log_level(line):
            return


def _called(code: str, underline: str, place: str | None) -> Node | None:
    call = re.match(r"torch\.(\w+)\b(?!\.)", code[underline.find("~") :])
    return Node(f"aten::{call[1]}", source=place, source_text=code.strip()) if call else None


PARSER = Parser(("Traceback (most recent call last)", ", in ", "RuntimeError: "), _parse)
