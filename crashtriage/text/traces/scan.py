"""Offer each parser the lines that hint at its format."""

from collections.abc import Iterator
from functools import cache

from crashtriage.model.enums import Kind
from crashtriage.rules.folders import runtime_modules
from crashtriage.text.traces import (
    c10,
    checkers,
    endings,
    failures,
    gdb,
    glibc,
    handlers,
    lldb,
    python_stacks,
    system,
    tracebacks,
)
from crashtriage.text.traces.passage import Parser, Passage


@cache
def _parsers() -> tuple[list[Parser], list[Parser]]:
    """The parsers of stacks, and those of single lines. Where two formats look alike, the earlier one takes the lines.

    A runtime adds its own as `STACK_PARSERS` and `LINE_PARSERS` in its `lines.py`.
    """
    runtimes = runtime_modules("lines")
    stacks = [*checkers.PARSERS, *system.PARSERS, lldb.PARSER, *c10.PARSERS]
    stacks += [parser for runtime in runtimes for parser in getattr(runtime, "STACK_PARSERS", ())]
    stacks += [*glibc.PARSERS, *handlers.PARSERS, *python_stacks.PARSERS, tracebacks.PARSER, gdb.PARSER]
    single_lines = [parser for runtime in runtimes for parser in getattr(runtime, "LINE_PARSERS", ())]
    return stacks, [*single_lines, *failures.PARSERS, endings.PARSER]


def find_passages(lines: list[str], text: str) -> list[Passage]:
    passages: list[Passage] = []
    taken: set[int] = set()
    text = "\n" + text
    stack_parsers, line_parsers = _parsers()
    for parser in (*stack_parsers, *line_parsers):
        end = 0
        for index in sorted(set(_hinted_lines(text, parser))):
            if (
                index >= end
                and (index not in taken or parser in line_parsers)
                and (passage := parser.parse(lines, index))
            ):
                passages.append(passage)
                end = passage.end
                taken.update(range(passage.start, end) if passage.trust else ())
    # A parser that passes over something harmless, such as a leak report, yields an empty passage.
    telling = (passage for passage in passages if passage.crash.kind != Kind.INCOMPLETE or passage.crash.other_threads)
    return sorted(telling, key=lambda passage: passage.start)


def _hinted_lines(text: str, parser: Parser) -> Iterator[int]:
    for hint in parser.hints:
        index, counted = -1, 0
        position = text.find(hint)
        while position >= 0:
            index += text.count("\n", counted, position + 1)
            counted = position + 1
            yield index
            line_end = text.find("\n", counted)
            position = text.find(hint, line_end) if line_end >= 0 else -1
