"""One-line reports of a failure: terminate, assertions, malloc's checks and TensorRT's errors."""

import re

from crashtriage.model.crash import Assertion, Crash, Thrown
from crashtriage.model.enums import Kind
from crashtriage.text.markers import log_level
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
_SITED_ERRORS = (
    re.compile(
        r"\[(?P<file>[\w./]{1,100})::(?P<function>[\w:~()]{1,200}?)::(?P<line>\d{1,9})\] "
        r"(?:Error Code \d+: )?(?P<expression>.*)"
    ),
    re.compile(r"Assertion failed: (?P<expression>.*) \((?P<file>[^\s:]+):(?P<line>\d{1,9})\)"),
    re.compile(
        r"(?P<file>[\w./]{1,200}) \((?P<line>\d{1,9})\) - (?:Assertion"
        r"|\w+) Error in (?P<function>\w+): (?P<expression>.*)"
    ),
)
_MALLOC = re.compile(
    r"\s*(?:\*\*\* Error in `.{0,300}': )?((?:free|malloc|realloc|munmap_chunk"
    r"|malloc_consolidate)\(\): [^:*]+|double free or "
    r"corruption[^:*]*|corrupted (?:size vs|double-linked)[^:*]*|\*\*\* (?:stack smashing"
    r"|buffer overflow) detected|pure virtual method called)"
)
_ERROR_TEXT = re.compile(
    r"Error Code \d+: .*|While parsing node number .*|In (?:node|function) .*|Assertion failed: .*"
)
# The builder prints these after any failure, so they say nothing of the cause.
_NULL_ENGINE = re.compile(r"Assertion (?:engine|enginePtr|plan) ?(?:!= nullptr)? failed")
_LONGEST = 2000


def _assertion(match: re.Match[str], text: str) -> Assertion:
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
            crash = Crash(Kind.EXCEPTION if "block: [" in line else Kind.CRASH, assertion=_assertion(match, line))
            return Passage(start, start + 1, crash)
    return None


def _parse_malloc(lines: list[str], start: int) -> Passage | None:
    match = _MALLOC.match(lines[start])
    return Passage(start, start + 1, Crash(Kind.CRASH, abort_message=match[1].strip())) if match else None


def _parse_compiler_error(lines: list[str], start: int) -> Passage | None:
    line = lines[start][:_LONGEST]
    error = _ERROR_TEXT.search(line)
    level = log_level(line)
    if level in ("W", "I") or "Skipping tactic" in line or not (level or "Error Code" in line or "ERROR" in line):
        return None
    site = next(filter(None, (pattern.search(line) for pattern in _SITED_ERRORS)), None)
    if site is None and error is None:
        return None
    crash = Crash(Kind.EXCEPTION, exception=Thrown("TensorRT error", error[0].strip() if error else line.strip()))
    crash.assertion = _assertion(site, line) if site and not _NULL_ENGINE.search(line) else None
    return Passage(start, start + 1, crash)


def _parse_tool_failed(lines: list[str], start: int) -> Passage:
    errors = [line for line in lines[max(start - 30, 0) : start] if log_level(line) == "E"]
    message = errors[0].partition("] ")[2].strip() if errors else None
    return Passage(start, start + 1, Crash(Kind.EXCEPTION, exception=Thrown("TensorRT error", message)), epilogue=True)


PARSERS = (
    Parser(("terminate called", "uncaught exception of type"), _parse_terminate),
    Parser((": Assertion ", "-- assertion failed", "Check failed: "), _parse_assertion),
    Parser(("(): ", "double free or", "corrupted ", " detected", "pure virtual"), _parse_malloc),
    Parser(("Error Code ", "Assertion failed: ", " Error in ", "While parsing node"), _parse_compiler_error),
    Parser(("&&&& FAILED", "[E] FAILED | "), _parse_tool_failed),
)
