"""Triton Inference Server in text: its signal handler's stack, and the table that it cuts errors into."""

import re

from crashtriage.model.crash import Crash, Frame
from crashtriage.model.enums import Kind
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import (
    Parser,
    Passage,
    Trust,
    frame,
    located,
    mark_handler,
    numbered_run,
    passage_of_rows,
)

_FRAME = lazy(r"\s*(?P<number>\d{1,4})# (.+)")  # 2# 0x00007F2B5C6B1A2C in /opt/lib/libtritonserver.so
_FAILED_ROW = lazy(r"(\| [^\s|]+ +\| [^\s|]+ +\| )(UNAVAILABLE: .*) \|$")
_FURTHER_ROW = lazy(r"(?:\| )?\| +\| +\| (.*) \|$")  # Compose puts a bar before the row


def _frame(text: str) -> Frame:
    name, found_in, path = text.rpartition(" in ")
    if found_in:
        return frame(name, path, name if re.fullmatch(r"0x[0-9A-Fa-f]+", name) else None)
    name, found_at, place = text.rpartition(" at ")
    return located(frame(name), place) if found_at else frame(text)


def _parse_stack(lines: list[str], start: int) -> Passage | None:
    rows = numbered_run(lines, start, _FRAME) if _FRAME.match(lines[start]) else []
    frames = mark_handler([_frame(match[2]) for _, match in rows])
    return passage_of_rows(start, rows, Crash(Kind.CRASH, frames=frames), Trust.HANDLER) if len(rows) > 1 else None


def tidy(text: str) -> str:
    """Give a failed model's status its own lines back. A cell that is full runs on in the next row."""
    if "| UNAVAILABLE: " not in text:
        return text
    parts: list[str] = []
    in_status = False
    for line in map(str.rstrip, text.split("\n")):
        if in_status and not line:
            continue
        if failed := _FAILED_ROW.search(line, max(line.find("| "), 0)):
            parts.append("\n" + failed[2])
        elif in_status and (further := _FURTHER_ROW.search(line, max(line.find("| "), 0))):
            parts.append("\n" + further[1] if parts[-1].endswith("  ") else further[1])
        else:
            parts.append("\n" + line)
            in_status = False
        in_status = in_status or failed is not None
    return "".join(parts)[1:]


STACK_PARSERS = (Parser(("0# ", "1# "), _parse_stack),)
