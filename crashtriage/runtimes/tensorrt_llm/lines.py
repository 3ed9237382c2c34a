"""TensorRT-LLM in text: the stack that its exceptions carry."""

import re

from crashtriage.model.crash import Crash, Frame
from crashtriage.model.enums import Kind, Phase
from crashtriage.text.hooks import Surroundings
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.glibc import SYMBOL_LINE, glibc_frame
from crashtriage.text.traces.passage import Parser, Passage, Trust, frame, numbered_run

# 2       0x7f6ce809746c tensorrt_llm::plugins::GPTAttentionPlugin::enqueue(void const*) + 908
_FRAME = lazy(r"\s*(?P<number>\d{1,3}) +(0x[0-9a-f]{6,16}) ((?:(?!\(\) {2}|\(\) \S+:\d).)*)$")
_IN_EXECUTOR = "[TensorRT-LLM][ERROR] Encountered an error in forward"
_FAILED_CHECK = lazy(r"Assertion failed: |CUDA runtime error in ")


def _frame(match: re.Match[str]) -> Frame:
    if symbol := SYMBOL_LINE.match(match[3]):
        return glibc_frame(symbol)
    return frame(match[3].rpartition(" + ")[0], None, match[2])


def _parse_stack(lines: list[str], start: int) -> Passage | None:
    first = _FRAME.match(lines[start])
    if first is None or (first["number"] != "1" and "tensorrt_llm" not in first[3]):
        return None
    rows = numbered_run(lines, start, _FRAME)
    crash = Crash(Kind.EXCEPTION, frames=[_frame(match) for _, match in rows])
    # A failed check throws from a helper, of which each library has a nameless copy.
    if crash.frames[0].function is None and _FAILED_CHECK.search(lines[max(start - 1, 0)]):
        crash.frames[0].handler = True
    crash.missing_frames = int(first["number"]) - 1
    return Passage(start, rows[-1][0] + 1, crash, Trust.THROW_SITE)


def amend(crash: Crash, around: Surroundings) -> None:
    """The executor's heading shows that the error struck while it served requests."""
    if crash.exception and not crash.activity.phase and _IN_EXECUTOR in around.text:
        crash.activity.phase = Phase.RUNTIME


STACK_PARSERS = (Parser(("1  ", "1 0x", " tensorrt_llm::", "tensorrt_llm.so"), _parse_stack),)
