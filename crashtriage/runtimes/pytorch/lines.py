"""PyTorch in text: the stack that a c10::Error carries, which shows where it was thrown."""

import re

from crashtriage.model.crash import Crash, Frame
from crashtriage.model.enums import Kind
from crashtriage.text.traces.passage import Parser, Passage, Trust, frame, numbered_run, passage_of_rows

_START = re.compile(r"\s*frame #(?P<number>\d{1,5}): (?!0x\w+(?: |$))(.*)")
_PLACE = re.compile(r" \+ (0x[0-9a-f]+|\d{1,20}) \((0x[0-9a-f]+) in (.*)\)$")
_SYMBOLISED = re.compile(r"#(?P<number>\d{1,5}) (.+) from (\S+:\d+)$")


def _c10_frame(text: str) -> Frame:
    place = _PLACE.match(text, max(text.rfind(" + "), 0))
    if place is None:
        bare = re.fullmatch(r"(.*) \[(0x[0-9a-f]+)\]", text)
        return frame(None, bare[1].removesuffix("()"), bare[2]) if bare else frame(text.partition(" + ")[0])
    found = frame(text[: place.start()], place[3], place[2])
    found.offset = int(place[1], 0) if found.function is None and place[1].startswith("0x") else None
    return found


def _parse_c10(lines: list[str], start: int) -> Passage | None:
    rows = numbered_run(lines, start, _START, patience=12) if _START.match(lines[start]) else []
    frames = []
    for index, match in rows:
        text = match[2]
        for following in lines[index + 1 : index + 12]:
            if (
                (text.endswith((")", "]")) and (" in " in text[-300:] or text.endswith("]")))
                or _START.match(following)
                or not following
            ):
                break
            text += " " + following.strip()
        frames.append(_c10_frame(text))
    return passage_of_rows(start, rows, Crash(Kind.EXCEPTION, frames=frames), Trust.THROW_SITE)


def _parse_symbolised(lines: list[str], start: int) -> Passage | None:
    """TORCH_SHOW_CPP_STACKTRACES."""
    rows = numbered_run(lines, start + 1, _SYMBOLISED, patience=0)
    frames = [frame(match[2]) for _, match in rows]
    return passage_of_rows(start, rows, Crash(Kind.EXCEPTION, frames=frames), Trust.THROW_SITE)


STACK_PARSERS = (
    Parser(("frame #",), _parse_c10),
    Parser(("C++ CapturedTraceback:",), _parse_symbolised),
)
