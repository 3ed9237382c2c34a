"""Python tracebacks."""

import re

from crashtriage.model.crash import Crash, PythonFrame, Thrown
from crashtriage.model.enums import Kind
from crashtriage.text.traces.passage import Parser, Passage

FRAME = re.compile(r'\s*File "(.*)", line (\d{1,9})(?:, in (.*))?')
RAISED = re.compile(
    r"\s*((?:\w+\.){0,12}\w*(?:Error|Exception|Interrupt|Exit|Iteration|Failed|Unsupported))(?::\s*(.*))?$"
)
_ANY_RAISED = re.compile(r"((?:\w+\.){0,12}[A-Z]\w*)(?:: (.*))?$")
_NOTEBOOK_FRAME = re.compile(r"(?:File ([^\s\"]+):|Cell In ?\[\d+\], line )(\d{1,9})(?:, in ([\w.<>]+))?")
# A paste may have lost the heading, or all but the last line.
_STARTS = re.compile(r'Traceback \(most recent call last\)|^\s*File "[^"]*", line \d+, in |^\s*RuntimeError: ')
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_NOT_FAILURES = ("KeyboardInterrupt", "SystemExit")
_PATIENCE, _LONGEST_MESSAGE = 12, 4000


def _parse(lines: list[str], start: int) -> Passage | None:
    if not _STARTS.search(lines[start][:1000]):
        return None
    frames: list[PythonFrame] = []
    last = start
    for index in range(start, len(lines)):
        line = lines[index]
        if match := FRAME.match(line):
            frames.append(PythonFrame(match[1], int(match[2]), match[3] or "<module>"))
            last = index
        elif match := _NOTEBOOK_FRAME.match(line):
            frames.append(PythonFrame(match[1] or "<stdin>", int(match[2]), match[3] or "<module>"))
            last = index + _PATIENCE  # it shows more source
        elif raised := RAISED.match(line) or (frames and _ANY_RAISED.match(line)):
            crash = Crash(Kind.EXCEPTION, python_frames=frames[::-1], exception=Thrown(raised[1], raised[2] or None))
            return _finish(lines, Passage(start, index + 1, crash))
        elif index - last > _PATIENCE:
            break
    return Passage(start, min(last + 1, len(lines)), Crash(Kind.INCOMPLETE))


def _finish(lines: list[str], passage: Passage) -> Passage:
    thrown = passage.crash.exception or Thrown()
    if not thrown.message and lines[passage.end - 1].endswith(":") and passage.end < len(lines):
        thrown.message = lines[passage.end].strip("= ") or None
    thrown.message = thrown.message and thrown.message[:_LONGEST_MESSAGE]
    # An error that led to another is only a step towards the last.
    if thrown.type in _NOT_FAILURES or any(
        line.lstrip().startswith(_CHAINED) for line in lines[passage.end : passage.end + 3]
    ):
        passage.crash = Crash(Kind.INCOMPLETE)
    return passage


PARSER = Parser(("Traceback (most recent call last)", ", in ", "RuntimeError: "), _parse)
