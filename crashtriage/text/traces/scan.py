"""Offer each parser the lines that hint at its format."""

from bisect import bisect_right
from collections import defaultdict
from functools import cache
from itertools import accumulate

from crashtriage.model.enums import Kind
from crashtriage.text.hooks import hooks
from crashtriage.text.patterns import occurrences
from crashtriage.text.traces import (
    checkers,
    embedders,
    endings,
    failures,
    gdb,
    glibc,
    handlers,
    lldb,
    logged,
    macos,
    python_stacks,
    system,
    tracebacks,
    windows,
)
from crashtriage.text.traces.passage import Parser, Passage

_LINES_AT_ONCE = 2000


class _Formats:
    """Where two formats look alike, the earlier one takes the lines."""

    def __init__(self) -> None:
        stacks = [
            *checkers.PARSERS,
            *system.PARSERS,
            *windows.PARSERS,
            *macos.PARSERS,
            lldb.PARSER,
            *_from_runtimes("STACK_PARSERS"),
        ]
        stacks += [*glibc.PARSERS, *handlers.PARSERS, *embedders.PARSERS]
        stacks += [*python_stacks.PARSERS, tracebacks.PARSER, gdb.PARSER]
        single_lines = [logged.PARSER, *_from_runtimes("LINE_PARSERS"), *failures.PARSERS, endings.PARSER]
        self.stack_count = len(stacks)
        self.parsers = [*stacks, *single_lines]
        self.hints = tuple(hint for parser in self.parsers for hint in parser.hints)
        self.parser_of_hint = [number for number, parser in enumerate(self.parsers) for _ in parser.hints]


def _from_runtimes(name: str) -> list[Parser]:
    return [parser for parsers in hooks(name) for parser in parsers]


_formats = cache(_Formats)


def find_passages(lines: list[str]) -> list[Passage]:
    formats = _formats()
    passages: list[Passage] = []
    taken: set[int] = set()
    errors: set[int] = set()
    for number, hinted in sorted(_hinted_lines(lines, formats).items()):
        end = 0
        for index in sorted(hinted):
            if index < end or (index in taken and number < formats.stack_count):
                continue
            passage = formats.parsers[number].parse(lines, index)
            if passage is None or (passage.is_logged and index in errors):
                continue
            passages.append(passage)
            end = passage.end
            if passage.trust:
                taken.update(range(passage.start, end))
            if passage.is_logged:
                errors.update(range(passage.start, end))
    passages = sorted(filter(_is_telling, passages), key=lambda passage: (passage.start, passage.is_logged))
    for gather in hooks("gather"):
        passages = gather(passages, lines)
    return passages


def _is_telling(passage: Passage) -> bool:
    """A parser that passes over something harmless, such as a leak report, yields an empty passage."""
    return passage.crash.kind != Kind.INCOMPLETE or bool(passage.crash.other_threads) or passage.is_aside


def _hinted_lines(lines: list[str], formats: _Formats) -> dict[int, set[int]]:
    """For each parser, by its number. A hint that begins with a newline matches at the start of a line."""
    hinted: dict[int, set[int]] = defaultdict(set)
    for first in range(0, len(lines), _LINES_AT_ONCE):
        encoded = [b"\n" + line.encode(errors="replace") for line in lines[first : first + _LINES_AT_ONCE]]
        ends = list(accumulate(map(len, encoded)))
        for hint, start, _ in occurrences(formats.hints, b"".join(encoded)):
            hinted[formats.parser_of_hint[hint]].add(first + bisect_right(ends, start))
    return hinted
