"""What a rule may ask about a crash, or quote in a sentence.

A fact is one of the names below, a name that a runtime's `facts.py` adds to its own `FACTS`, or the path of a field
in the JSON, such as `signal` or `node.kind`. A list reads as its items, one a line. An unknown fact is empty.
"""

import os
from collections.abc import Callable, Mapping
from functools import cache

from crashtriage.model.case import Case
from crashtriage.model.crash import Crash, Node
from crashtriage.rules.folders import runtime_modules
from crashtriage.signature.stackless import failure_text, user_frame

Fact = Callable[[Case], object]
_TOP_FRAMES = 12


def _error(case: Case) -> list[str]:
    crash = case.crash
    return [failure_text(crash).strip(), crash.abort_message or ""]


def _any_error(case: Case) -> list[str]:
    return [*_error(case), *case.crash.earlier_errors, *case.crash.environment.mismatches]


def _model_line(case: Case) -> str | None:
    node = case.crash.node
    return os.path.basename(node.source) if node and node.source and not node.suspected else None


def _suspected_node(case: Case) -> str | None:
    node = case.crash.node
    return node.name or node.kind if node and node.suspected else None


def _caller(case: Case) -> str | None:
    frame = user_frame(case.crash)
    return f"{os.path.basename(frame.file)}:{frame.line}" if frame else None


def _operators(case: Case) -> str:
    groups = case.crash.activity.layer_groups
    return " ".join(sorted({layer.op for group in groups for layer in group if layer.op}))


_COMMON_FACTS: dict[str, Fact] = {
    "error": _error,  # the exception's type and message, the assertion and the abort message
    "first_error": lambda case: failure_text(case.crash).strip().partition("\n")[0],  # later lines may follow from it
    "any_error": _any_error,  # those, the earlier errors in the log, and the mismatches
    "frames": lambda case: [frame.function for frame in case.crash.frames[:_TOP_FRAMES]],
    "all_frames": lambda case: [frame.function or frame.module for frame in case.crash.frames],
    "python_frames": lambda case: [f"{frame.file}:{frame.function}" for frame in case.crash.python_frames],
    "libraries": lambda case: [os.path.basename(module.path) for module in case.crash.modules],
    "signature": lambda case: [case.verdict.signature.id, *case.history.former_ids],
    "component": lambda case: case.verdict.component,
    "phase": lambda case: case.verdict.phase,
    "blame.function": lambda case: case.verdict.blame.function,
    "blame.module": lambda case: case.verdict.blame.module,
    "step": lambda case: case.crash.activity.step,
    "operators": _operators,  # of the layers being worked on, sorted: "Greater PRelu ReduceMean"
    "model_line": _model_line,  # model.py:12
    "suspected_node": _suspected_node,  # its name; the facts under `node` are unknown for a mere suspect
    "caller": _caller,  # the user's line that called in
}
# A condition on one of these needs the whole value, since "torch" is also part of "torch-jit".
EXACT_FACTS = frozenset(
    ("kind", "origin", "signal", "signature", "component", "phase", "step", "operators", "node.runtime")
)


@cache
def _named_facts() -> Mapping[str, Fact]:
    facts = dict(_COMMON_FACTS)
    for module in runtime_modules("facts"):
        facts |= module.FACTS
    return facts


def is_fact(name: str) -> bool:
    return name in _named_facts() or name.partition(".")[0] in Crash.__dataclass_fields__


class Facts(dict[str, str]):
    """Each is worked out when it is first asked for."""

    def __init__(self, case: Case) -> None:
        self._case = case

    def __missing__(self, name: str) -> str:
        fact = _named_facts().get(name)
        self[name] = _as_text(fact(self._case) if fact else _field(self._case.crash, name))
        return self[name]


def _field(value: object, path: str) -> object:
    for name in path.split("."):
        if isinstance(value, Node) and value.suspected:
            return None
        if value is not None:
            value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return "\n".join(str(item) for item in value if item)
    return "" if value is None or value is False or value == {} else str(value)
