"""The native stacks that the JVM, backward-cpp and Paddle print when a signal strikes."""

import re

from crashtriage.model.crash import Crash, Frame
from crashtriage.model.enums import Kind
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import Parser, Passage, Trust, frame, near, passage_of_rows, run_of

# C  [libnvinfer.so.8+0x1234567]  nvinfer1::build(int)+0x1f
_JVM_FRAME = lazy(r"(?:# )?C +\[([^\]+]{1,200}(?:\+\+[^\]+]*)?)\+(0x[0-9a-f]+)\](?: +(.*)\+(0x[0-9a-f]+))?$")
# #1    Object "/lib/libnvinfer.so.8", at 0x7f0000002000, in nvinfer1::build(int)
_BACKWARD_FRAME = lazy(r'#\d{1,4} +(?:Object "([^"]*)", at (0x[0-9a-f]+)|Source "[^"]*", line \d+), in ?(.*)')
_PADDLE_FRAME = lazy(r"\d{1,4} +(\S.*)")


def _jvm_frame(match: re.Match[str]) -> Frame:
    return near(frame(match[3], match[1], offset=int(match[2], 16)), int(match[4] or "0", 16))


def _parse_jvm(lines: list[str], start: int) -> Passage | None:
    rows = list(run_of(lines, start, _JVM_FRAME, patience=0))
    crash = Crash(Kind.CRASH, frames=[_jvm_frame(match) for _, match in rows])
    return passage_of_rows(start, rows, crash, Trust.HANDLER)


def _parse_backward(lines: list[str], start: int) -> Passage | None:
    rows = list(run_of(lines, start + 1, _BACKWARD_FRAME, patience=8))
    frames = [frame(match[3].partition(" [0x")[0], match[1], match[2]) for _, match in reversed(rows)]
    return passage_of_rows(start, rows, Crash(Kind.CRASH, frames=frames), Trust.HANDLER)


def _parse_paddle(lines: list[str], start: int) -> Passage | None:
    rows = list(run_of(lines, start + 2, _PADDLE_FRAME, patience=0))
    frames = [frame(match[1]) for _, match in reversed(rows)]
    return passage_of_rows(start, rows, Crash(Kind.EXCEPTION, frames=frames), Trust.THROW_SITE)


PARSERS = (
    Parser(("C  [",), _parse_jvm),
    Parser(("Stack trace (most recent call last)",), _parse_backward),
    Parser(("C++ Traceback (most recent call last)",), _parse_paddle),
)
