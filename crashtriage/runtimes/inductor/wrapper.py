"""The generated Python that calls a graph's kernels, one to a line, and PyTorch for what it did not fuse."""

from __future__ import annotations

import re
from typing import NamedTuple

from crashtriage.runtimes.inductor.kernel_names import KERNEL_NAME

# The file is named by a hash of its text, and its folder by two letters of that: xk/cxk4...q.py
WRAPPER_FRAME = re.compile(r"(?:/c[a-z2-7]{51}|/output_code)\.py:(?:call|partition_\d+)$")
# cpp_fused_relu_0(buf1), triton_poi_fused_relu_0.run(buf1, ...), or buf2 = extern_kernels.convolution(buf1, ...)
_STEP = re.compile(
    rf" +(?:\w+ = )?(?:(?P<kernel>{KERNEL_NAME.pattern})(?:\.run)?"
    r"|(?:extern_kernels|torch\.ops\.(?P<library>\w+)|aten)\.(?P<operator>\w+)(?:\.\w+)?)\((?P<arguments>.*)\)$"
)
_NAME = re.compile(r"\b[a-z_]\w*\b(?![(=])")  # a variable, and no function or keyword


class Step(NamedTuple):
    line: int
    text: str
    kernel: str | None  # the generated kernel that it calls,
    operator: str | None  # or else PyTorch's own operator: aten.addmm
    arguments: list[str]


def step_at(lines: list[str], line: int) -> Step | None:
    match = _STEP.match(lines[line - 1]) if 0 < line <= len(lines) else None
    if match is None:
        return None
    operator = match["operator"] and f"{match['library'] or 'aten'}.{match['operator']}"
    arguments = list(dict.fromkeys(_NAME.findall(match["arguments"])))
    return Step(line, match[0].strip(), match["kernel"], operator, arguments)


def steps_near(lines: list[str], line: int, reach: int) -> list[Step]:
    """Those of the function that holds this line, as far as `reach` lines from it."""
    numbers = range(max(line - reach, 1), min(line + reach, len(lines)) + 1)
    starts = [number for number in numbers if lines[number - 1].lstrip().startswith("def ")]
    first = max((start for start in starts if start < line), default=numbers.start)
    last = min((start for start in starts if start > line), default=numbers.stop)
    return [step for number in range(first, last) if (step := step_at(lines, number))]
