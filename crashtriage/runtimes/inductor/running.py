"""The kernel that Inductor's wrapper is calling, with its tensors and the model's lines that it was made from."""

from __future__ import annotations

import os
from typing import Sequence

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.python_calls import Call
from crashtriage.memory.python_objects import present
from crashtriage.memory.reader import LONGEST_STRING, attempt, require
from crashtriage.model.crash import Crash, Node
from crashtriage.model.enums import NodeRuntime
from crashtriage.runtimes.fx.origins import add_source
from crashtriage.runtimes.fx.running import Running
from crashtriage.runtimes.fx.values import MOST_ITEMS, tensors_in
from crashtriage.runtimes.inductor.current_lines import CurrentLines
from crashtriage.runtimes.inductor.element_types import note_wrong_types
from crashtriage.runtimes.inductor.kernel_names import node_of_kernel
from crashtriage.runtimes.inductor.origins import Origin, Suspects, find_origins
from crashtriage.runtimes.inductor.wrapper import WRAPPER_FRAME, Step, step_at, steps_near

_WRAPPER_REACH = 5000  # in lines
_MOST_LINES, _MOST_BUFFERS = 8, 4 * MOST_ITEMS


def running_kernel(calls: Sequence[Call], crash: Crash) -> Running | None:
    index = next((n for n, call in enumerate(calls) if WRAPPER_FRAME.search(f"{call.file}:{call.function}")), None)
    if index is None:
        return None
    wrapper, callers = calls[index], calls[index + 1 :]
    compiled = _compiled_graph_call(wrapper, callers)
    copy = compiled["self"].get("source_code") if compiled else None
    text = copy.text() if copy else _from_disk(wrapper.file)
    lines = text.split("\n")
    step = step_at(lines, wrapper.line)
    if step is None:
        return None
    node = node_of_kernel(step.kernel or "") or Node(present(step.operator), runtime=NodeRuntime.INDUCTOR)
    node.ir = step.text
    for name in step.arguments[:_MOST_BUFFERS]:
        if value := wrapper.get(name):
            node.tensors += tensors_in(name, value, crash.fault.address)
    note_wrong_types(text, step, node.tensors)
    if compiled:
        steps = steps_near(lines, step.line, _WRAPPER_REACH)
        node.neighbours = [other.text for other in _beside(step, steps)]
        suspects = _suspects(node, crash)
        origins: list[Origin] = attempt(lambda: find_origins(compiled["self"], step, steps, suspects), [])
        _add_lines(node, origins, CurrentLines(callers, compiled))
    return Running(node, index)


def _compiled_graph_call(wrapper: Call, callers: Sequence[Call]) -> Call | None:
    """The `CompiledFxGraph` that owns this wrapper. Its key is the name of the wrapper's file."""
    for call in callers:
        if call.is_in("torch/_inductor/output_code.py", "__call__") or call.is_in("/codecache.py", "__call__"):
            key = call["self"].get("cache_key")
            return call if key and key.text() in wrapper.file else None
    return None


def _from_disk(path: str) -> str:
    """For old releases, which keep no copy, and for a wrapper that is run as a script."""
    try:
        require(os.path.isfile(path))
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read(LONGEST_STRING)
    except OSError as error:
        raise Unreadable from error


def _beside(step: Step, steps: list[Step]) -> list[Step]:
    place = steps.index(step)
    return steps[max(place - 1, 0) : place] + steps[place + 1 : place + 2]


def _suspects(node: Node, crash: Crash) -> Suspects:
    return Suspects({tensor.name for tensor in node.tensors if tensor.problem}, divisions=crash.signal == "SIGFPE")


def _add_lines(node: Node, origins: list[Origin], current: CurrentLines) -> None:
    confirmed = [current.confirm(*origin) for origin in origins[:_MOST_LINES]]
    # If the likeliest line is lost, the next must not be taken for it.
    lines = [line for line in confirmed if line] if confirmed and confirmed[0] else []
    if lines:
        add_source(node, lines[0].places)
        node.module = lines[0].module
        node.other_sources = list(dict.fromkeys(str(line.places[0]) for line in lines))[1:]
