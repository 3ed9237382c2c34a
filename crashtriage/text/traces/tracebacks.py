"""Python's tracebacks, as the interpreter, notebooks, pytest and rich print them."""

from crashtriage.model.crash import Crash, PythonFrame, Thrown
from crashtriage.model.enums import Kind
from crashtriage.text.markers import MARKERS
from crashtriage.text.merge import add_later_error, error_text, only_follows
from crashtriage.text.patterns import any_pattern, first_match, lazy
from crashtriage.text.traces.logged import with_continuation
from crashtriage.text.traces.passage import Parser, Passage

FRAME = lazy(r'[\s|]{0,40}File "(.{0,1000}?)", line (\d{1,9})(?:, in (.*))?')
RAISED = lazy(
    r"[\s|]{0,40}(?:E  +|(?:FAILED )?\S{1,400}::\S{1,400} - )?"
    r"((?:\w+\.){0,12}\w{0,80}(?:Error|Exception|Interrupt|Exit|Iteration|Failed|Unsupported)"
    r"|(?:[a-z_]\w*\.){2,12}[A-Z]\w+(?=: ))(?::\s*(.*))?$"
)
_ANY_RAISED = lazy(r"((?:\w+\.){0,12}[A-Z]\w*)(?:: (.*))?$")
# These forms show several lines of source after each frame.
_ROOMY_FRAMES = (
    lazy(r"^(?:File ([^\s\"]+):|Cell In ?\[\d+\], line )(\d{1,9})(?:, in ([\w.<>]+))?"),  # File ~/m.py:9, in f()
    lazy(r"^(?:│ )?(\S+\.py):(\d{1,9}):? in ([\w<>]+)[ │]*$"),  # pytest and rich: lib/m.py:9: in f
)
# Older notebooks: /lib/m.py in f(x), and then the source, with an arrow at the line.
_OLD_NOTEBOOK_FRAME = lazy(r"(\S+\.py|<ipython-input[\w-]*>) in (<[\w :]+>|\w+)(?:\(.*\))?$")
_ARROW = lazy(r"-+> (\d{1,9}) ")
_HEADING = "Traceback (most recent call last)"
# A paste may have lost its frames. A library's own error still counts, and so do the builtin ones that libraries raise.
_LONE_ERRORS = (
    "RuntimeError", "ImportError", "ModuleNotFoundError", "OSError", "AssertionError", "ValueError", "TypeError",
    "AttributeError", "NotImplementedError", "IndexError", "MemoryError", "OutOfMemoryError",
)  # fmt: skip
_WRAPPER = any_pattern(MARKERS.wrappers)
_CAUSED, _WHILE_HANDLING = "The above exception was the direct cause", "During handling of the above exception"
_HANDLED = lazy(r"Exception ignored |(?:WARN|INFO|DEBUG).*(?i:retry|fall\w* ?back|ignoring|continuing|skipping)")
_NOT_FAILURES = ("KeyboardInterrupt", "SystemExit")
_FLOW_OF_CONTROL = ("KeyError", "StopIteration", "AttributeError")
_PATIENCE, _CHAIN_REACH, _MOST_MORE_LINES, _MOST_WRAPPERS = 12, 40, 5, 6


def _parse(lines: list[str], start: int) -> Passage | None:
    if not _starts(lines[start]):
        return None
    passage = _read_one(lines, start)
    while passage.crash.exception and (link := _link_after(lines, passage.end)):
        later = _read_one(lines, link + 1)
        if later.crash.exception is None:
            break
        passage = Passage(start, later.end, _cause_of(passage.crash, later.crash, _CAUSED in lines[link]))
    is_ignored = any(_HANDLED.search(line, 0, 400) for line in lines[max(start - 1, 0) : start])
    if is_ignored or (passage.crash.exception and passage.crash.exception.type in _NOT_FAILURES):
        passage.crash = Crash(Kind.INCOMPLETE)
    return passage


def _starts(line: str) -> bool:
    if (
        (_HEADING in line and "C++" not in line)
        or ((frame := FRAME.match(line)) and frame[3])
        or _ROOMY_FRAMES[1].match(line)
    ):
        return True
    raised = RAISED.match(line)
    if raised is None or not raised[2]:
        return False
    return raised[1] in _LONE_ERRORS or raised[1].startswith(tuple(MARKERS.exceptions))


def _read_one(lines: list[str], start: int) -> Passage:
    frames: list[PythonFrame] = []
    last = limit = start
    for index in range(start, len(lines)):
        line = lines[index]
        plain = FRAME.match(line)
        if match := plain or first_match(_ROOMY_FRAMES, line):
            frames.append(PythonFrame(match[1] or "<stdin>", int(match[2]), match[3] or "<module>"))
            last, limit = index, index if plain else index + _PATIENCE
        elif match := _OLD_NOTEBOOK_FRAME.match(line):
            arrow = next(filter(None, map(_ARROW.match, lines[index + 1 : index + _PATIENCE])), None)
            frames.append(PythonFrame(match[1], int(arrow[1]) if arrow else None, match[2]))
            last, limit = index, index + _PATIENCE
        elif raised := RAISED.match(line) or (frames and _ANY_RAISED.match(line)):
            thrown, end = _read_error(lines, index, raised[1], raised[2] or "")
            return Passage(start, end, Crash(Kind.EXCEPTION, python_frames=frames[::-1], exception=thrown))
        elif index - limit > _PATIENCE:
            break
    return Passage(start, last + 1, Crash(Kind.INCOMPLETE))


def _read_error(lines: list[str], index: int, name: str, message: str) -> tuple[Thrown, int]:
    """The error inside any wrappers, and the index of the line after it."""
    for _ in range(_MOST_WRAPPERS):
        whole = f"{name}: {message}"
        wrapper = _WRAPPER.match(whole)
        if wrapper is None:
            break
        rest = whole[wrapper.end() :].strip()
        inner_index = index if rest else min(index + 1, len(lines) - 1)
        inner = RAISED.match(rest or lines[inner_index]) or _ANY_RAISED.match(rest or lines[inner_index])
        if inner is None:
            break
        name, message, index = inner[1], inner[2] or "", inner_index
    has_more = message or lines[index].endswith(":")
    return Thrown(
        name, with_continuation(message, lines, index, _MOST_MORE_LINES) or None if has_more else None
    ), index + 1


def _link_after(lines: list[str], end: int) -> int | None:
    for index in range(end, min(end + _CHAIN_REACH, len(lines))):
        if _CAUSED in lines[index] or _WHILE_HANDLING in lines[index]:
            return index
        if lines[index].lstrip().startswith(_HEADING):
            break
    return None


def _cause_of(first: Crash, later: Crash, is_direct: bool) -> Crash:
    """A program that meets an error while it handles another may well have expected the first."""
    if first.exception is None or later.exception is None:
        return first
    is_telling = first.exception.message and first.exception.type not in _FLOW_OF_CONTROL and not only_follows(first)
    if only_follows(later) and (is_telling or first.exception.type == "AssertionError"):
        return first
    if first.exception.type == later.exception.type and not first.exception.message:
        return first
    if is_direct and is_telling:
        add_later_error(first.exception, later.exception)
        return first
    later.earlier_errors = first.earlier_errors or [error_text(first).partition("\n")[0]]
    return later


_HINTS = (_HEADING, ", in ", ": in ", " │", *(f"{name}:" for name in _LONE_ERRORS), *MARKERS.exceptions)
PARSER = Parser(_HINTS, _parse)
