"""One-line reports of a failure: terminate, assertions and malloc's checks."""

import re

from crashtriage.model.crash import Assertion, Crash, Thrown
from crashtriage.model.enums import Kind
from crashtriage.text.patterns import first_match, lazy
from crashtriage.text.traces.logged import with_continuation
from crashtriage.text.traces.passage import LONGEST_MESSAGE, Parser, Passage

_TERMINATE = lazy(
    r"terminate called (?:after throwing an instance of '([^']*)'|without an active exception|recursively)"
    r"|terminating (?:with|due to) uncaught exception of type ([\w:]*\w)(?:: (.*))?"
)
_SITE = r"(?P<file>[^\s:]{1,400}):(?P<line>\d{1,9})"
_ASSERTIONS = (
    # glibc: app: ir/operand.h:166: tensor_t* operand_t::tensor(): Assertion `is_tensor()' failed.
    lazy(rf"(?:^|: ){_SITE}: (?P<function>.*): Assertion [`']?(?P<expression>.*)' failed"),
    # QNX: In function split -- split.cpp:658 status == ok -- assertion failed
    lazy(rf"In function (?P<function>\S+) -- {_SITE} (?P<expression>.*) -- assertion failed"),
    # macOS: Assertion failed: (size > 0), function split, file split.cpp, line 658.
    lazy(
        r"^\s*Assertion failed: \((?P<expression>.*)\), function (?P<function>\S+), file (?P<file>\S+), "
        r"line (?P<line>\d{1,9})"
    ),
    # Windows: Assertion failed: size > 0, file C:\split.cpp, line 658
    lazy(r"^(?:\[\w+\])?\s*Assertion failed: (?P<expression>.*), file (?P<file>[^,]+), line (?P<line>\d{1,9})"),
)
# Libraries have macros of their own, which may put the site on the next line and need not abort.
_OWN_ASSERTION = lazy(r"^(?!.*(?:Error: |WARN|\[W\]))(?:.{0,100}[:\]] )?(Assertion failed: (.+))")
_LONE_SITE = lazy(r"\s*(\S{1,400}):(\d{1,9})$")
_CHECK = lazy(r"Check failed: (?P<expression>.*)")
_THROWN_CHECK = lazy(r"Error: |what\(\)|^\s+Check failed| is false")
_MALLOC = lazy(
    r"(?:\s*|\*\*\* Error in `.{0,300}': |.{0,200}[.\]] ?)((?:free|malloc|realloc|munmap_chunk"
    r"|malloc_consolidate)\(\): [^:*]+|double free or "
    r"corruption[^:*]*|corrupted (?:size vs|double-linked)[^:*]*|\*\*\* (?:stack smashing"
    r"|buffer overflow) detected|pure virtual method called)"
    r"|.{0,80}\) (malloc: ).{0,80}?(pointer being freed was not allocated|Incorrect checksum.*|Heap corruption.*)"
)
_WHAT_REACH, _MOST_MORE_LINES, _MOST_COLONS = 4, 3, 40


def assertion_in(match: re.Match[str], text: str) -> Assertion:
    parts = match.groupdict()
    line = int(parts["line"]) if parts.get("line") else None
    return Assertion(text.strip(), parts["expression"].strip(), parts.get("file"), line, parts.get("function"))


def _parse_terminate(lines: list[str], start: int) -> Passage | None:
    match = _TERMINATE.search(lines[start][:LONGEST_MESSAGE])
    if match is None:
        return None
    name = match[1] or match[2]
    if name is None:
        return Passage(start, start + 1, Crash(Kind.CRASH, abort_message=match[0]))
    reach = range(start, min(start + _WHAT_REACH, len(lines)))
    last = next((index for index in reach if "what():" in lines[index]), start)
    what = lines[last].partition("what():")[2] or match[3] or ""
    message = with_continuation(what, lines, last, _MOST_MORE_LINES) if what or "what():" in lines[last] else None
    return Passage(start, last + 1, Crash(Kind.CRASH, exception=Thrown(name, message or None)))


def _parse_assertion(lines: list[str], start: int) -> Passage | None:
    line = lines[start][:LONGEST_MESSAGE]
    if line.count(": ") >= _MOST_COLONS or "block: [" in line:  # a GPU kernel's assertion does not end the process
        return None
    if match := first_match(_ASSERTIONS, line):
        return Passage(start, start + 1, Crash(Kind.CRASH, assertion=assertion_in(match, line)))
    if match := _CHECK.search(line):
        kind = Kind.EXCEPTION if _THROWN_CHECK.search(line) else Kind.CRASH
        return Passage(start, start + 1, Crash(kind, assertion=assertion_in(match, line)))
    return _own_assertion(line, lines[start + 1 : start + 2], start)


def _own_assertion(line: str, following: list[str], start: int) -> Passage | None:
    match = _OWN_ASSERTION.match(line)
    if match is None:
        return None
    failed = Assertion(match[1], match[2])
    if site := _LONE_SITE.match("".join(following)):
        failed.file, failed.line = site[1], int(site[2])
    crash = Crash(Kind.EXCEPTION, exception=Thrown("Assertion", match[1]), assertion=failed)
    return Passage(start, start + 1, crash, is_logged=True)


def _parse_malloc(lines: list[str], start: int) -> Passage | None:
    match = _MALLOC.match(lines[start])
    if match is None:
        return None
    return Passage(start, start + 1, Crash(Kind.CRASH, abort_message="".join(filter(None, match.groups())).strip()))


PARSERS = (
    Parser(("terminate called", "uncaught exception of type"), _parse_terminate),
    Parser((": Assertion ", "-- assertion failed", "Assertion failed: ", "Check failed: "), _parse_assertion),
    Parser(("(): ", "double free or", "corrupted ", " detected", "pure virtual", "malloc: "), _parse_malloc),
)
