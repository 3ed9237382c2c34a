"""LLVM in text: the stack that its signal handler prints through llvm-symbolizer."""

import re

from crashtriage.model.crash import Crash, Frame
from crashtriage.model.enums import Kind
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import (
    Parser,
    Passage,
    Trust,
    frame,
    hexadecimal,
    located,
    mark_handler,
    numbered_run,
    passage_of_rows,
)

# It has no `in` after the address, unlike gdb, and no spaces round the plus, unlike coredumpctl.
#  #7 0x0000556157e45073 llvm::SelectionDAGISel::CannotYetSelect(llvm::SDNode*) (/opt/bin/lld+0x19f2073)
_FRAME = lazy(r"\s*#(?P<number>\d{1,4}) (0x[0-9a-f]{8,16})(?: (?! |in\b)|$)(.*)")
_PLACE = lazy(r"(?:^| )(?:\(([^()]+)\+(0x[0-9a-f]+)\)|(\S+:\d+:\d+))$")
_PLACE_REACH = 600


def _frame(match: re.Match[str]) -> Frame:
    text = match[3]
    place = _PLACE.search(text, max(len(text) - _PLACE_REACH, 0))
    name = text[: place.start()] if place else text
    if name.endswith("(.cold)") and place and (place[3] or "").endswith(":0:0"):
        name = ""  # with no line to go with it, this is only the last local symbol before the address
    if place is None:
        return frame(name, None, match[2])
    return located(frame(name, place[1], match[2], hexadecimal(place[2])), place[3] or "")


def _parse(lines: list[str], start: int) -> Passage | None:
    first = _FRAME.match(lines[start])
    if first is None or not _PLACE.search(first[3], max(len(first[3]) - _PLACE_REACH, 0)):
        return None
    rows = numbered_run(lines, start, _FRAME)
    frames = [_frame(match) for _, match in rows]
    if any("PrintStackTrace" in (found.function or "") for found in frames[:2]):
        mark_handler(frames)
    return passage_of_rows(start, rows, Crash(Kind.CRASH, frames=frames), Trust.HANDLER)


STACK_PARSERS = (Parser((" 0x0",), _parse),)
