"""A SegmentedBlock as gdb prints it without crashtriage's printers: a wall of pointers, but with counts."""

import re

from crashtriage.model.crash import Crash, Segment
from crashtriage.model.enums import Kind
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import Parser, Passage

_TARGET = lazy(r"(?:id_ = (\d{1,20}),\s+)?target_ =\s+[\w:]*k(TensorRT|Torch)")
_LARGEST_ID = 1_000_000
_REACH = 20_000


def segment_in(text: str) -> Segment | None:
    position = text.find("target_ =")
    match = _TARGET.search(text, max(position - 100, 0), position + 200) if position >= 0 else None
    if match is None:
        return None
    dump = " ".join(text[position : position + _REACH].split())

    def count(member: str) -> int | None:
        length = re.search(rf"\b{member} = std::(?:__debug::)?vector of length (\d{{1,9}})", dump)
        return int(length[1]) if length else None

    number = int(match[1]) if match[1] and int(match[1]) < _LARGEST_ID else None
    return Segment(number, match[2], count("nodes_"), count("inputs_"), count("outputs_"))


def _parse(lines: list[str], start: int) -> Passage | None:
    """A dump is worth a record even without a backtrace."""
    if segment_in("\n".join(lines[start : start + 2])) is None:
        return None
    return Passage(start, start + 1, Crash(Kind.INCOMPLETE), is_aside=True)


STACK_PARSERS = (Parser(("target_ =",), _parse),)
