"""The errors that TensorRT logs."""

import re

from crashtriage.model.crash import Crash, Thrown
from crashtriage.model.enums import Kind
from crashtriage.text.markers import Level, log_level
from crashtriage.text.traces.failures import assertion_in
from crashtriage.text.traces.passage import Parser, Passage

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
_ERROR_TEXT = re.compile(
    r"Error Code \d+: .*|While parsing node number .*|In (?:node|function) .*|Assertion failed: .*"
)
# The builder prints these after any failure, so they say nothing of the cause.
_NULL_ENGINE = re.compile(r"Assertion (?:engine|enginePtr|plan) ?(?:!= nullptr)? failed")
_LONGEST = 2000


def _parse_compiler_error(lines: list[str], start: int) -> Passage | None:
    line = lines[start][:_LONGEST]
    error = _ERROR_TEXT.search(line)
    level = log_level(line)
    if (
        level in (Level.WARNING, Level.INFO)
        or "Skipping tactic" in line
        or not (level or "Error Code" in line or "ERROR" in line)
    ):
        return None
    site = next(filter(None, (pattern.search(line) for pattern in _SITED_ERRORS)), None)
    if site is None and error is None:
        return None
    crash = Crash(Kind.EXCEPTION, exception=Thrown("TensorRT error", error[0].strip() if error else line.strip()))
    crash.assertion = assertion_in(site, line) if site and not _NULL_ENGINE.search(line) else None
    return Passage(start, start + 1, crash)


def _parse_tool_failed(lines: list[str], start: int) -> Passage:
    errors = [line for line in lines[max(start - 30, 0) : start] if log_level(line) is Level.ERROR]
    message = errors[0].partition("] ")[2].strip() if errors else None
    return Passage(start, start + 1, Crash(Kind.EXCEPTION, exception=Thrown("TensorRT error", message)), epilogue=True)


LINE_PARSERS = (
    Parser(("Error Code ", "Assertion failed: ", " Error in ", "While parsing node"), _parse_compiler_error),
    Parser(("&&&& FAILED", "[E] FAILED | "), _parse_tool_failed),
)
