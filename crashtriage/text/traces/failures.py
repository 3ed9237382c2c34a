"""One-line reports of a failure: terminate, assertions and malloc's checks."""

import re

from crashtriage.model.crash import Assertion, Crash, Thrown
from crashtriage.model.enums import Kind
from crashtriage.text.traces.passage import Parser, Passage

_TERMINATE = re.compile(
    r"terminate called (?:after throwing an instance of '([^']*)'|without an active exception|recursively)"
    r"|terminating (?:with|due to) uncaught exception of type ([\w:]*\w)(?:: (.*))?"
)
_GLIBC_ASSERTION = re.compile(
    r"(?:^|: )(?P<file>[^\s:]+):(?P<line>\d{1,9}): (?P<function>.*): Assertion [`']?(?P<expression>.*)' failed"
)
_ASSERTIONS = (
    re.compile(
        r"In function (?P<function>\S+) -- (?P<file>[^\s:]+):(?P<line>\d{1,9}) (?P<expression>.*) -- assertion failed"
    ),
    re.compile(r"Check failed: (?P<expression>.*)"),
)
_MALLOC = re.compile(
    r"\s*(?:\*\*\* Error in `.{0,300}': )?((?:free|malloc|realloc|munmap_chunk"
    r"|malloc_consolidate)\(\): [^:*]+|double free or "
    r"corruption[^:*]*|corrupted (?:size vs|double-linked)[^:*]*|\*\*\* (?:stack smashing"
    r"|buffer overflow) detected|pure virtual method called)"
)
_LONGEST = 2000


def assertion_in(match: re.Match[str], text: str) -> Assertion:
    parts = match.groupdict()
    inner = re.search(r"\(Assertion (.*?) failed\.", parts["expression"][:1000])
    line = int(parts["line"]) if parts.get("line") else None
    return Assertion(
        text.strip(), inner[1] if inner else parts["expression"].strip(), parts.get("file"), line, parts.get("function")
    )


def _parse_terminate(lines: list[str], start: int) -> Passage | None:
    match = _TERMINATE.search(lines[start][:_LONGEST])
    if match is None:
        return None
    crash = Crash(Kind.CRASH, abort_message=None if match[1] or match[2] else match[0])
    what = next(
        (line.partition("what():")[2] for line in lines[start : start + 4] if "what():" in line), match[3] or ""
    )
    crash.exception = Thrown(match[1] or match[2], what.strip()[:_LONGEST] or None) if match[1] or match[2] else None
    return Passage(start, start + 1, crash)


def _parse_assertion(lines: list[str], start: int) -> Passage | None:
    line = lines[start][:_LONGEST]
    for pattern in (_GLIBC_ASSERTION, *_ASSERTIONS) if line.count(": ") < 40 else ():
        if match := pattern.search(line):
            # Each thread of a kernel reports a device-side assertion, and the process lives on.
            crash = Crash(Kind.EXCEPTION if "block: [" in line else Kind.CRASH, assertion=assertion_in(match, line))
            return Passage(start, start + 1, crash)
    return None


def _parse_malloc(lines: list[str], start: int) -> Passage | None:
    match = _MALLOC.match(lines[start])
    return Passage(start, start + 1, Crash(Kind.CRASH, abort_message=match[1].strip())) if match else None


PARSERS = (
    Parser(("terminate called", "uncaught exception of type"), _parse_terminate),
    Parser((": Assertion ", "-- assertion failed", "Check failed: "), _parse_assertion),
    Parser(("(): ", "double free or", "corrupted ", " detected", "pure virtual"), _parse_malloc),
)
