"""Whose code failed, and in which phase of its work."""

from functools import lru_cache
from itertools import islice

from crashtriage.model.crash import Crash
from crashtriage.model.enums import Component, Kind, Phase
from crashtriage.rules.runtime import COMPONENT_RULES, HELPERS, PHASE_RULES, ComponentRule, is_one_of
from crashtriage.signature.names import module_stem
from crashtriage.signature.own_code import own_library
from crashtriage.signature.stack import StackReading
from crashtriage.signature.stackless import failure_text


def find_component(crash: Crash, stack: StackReading) -> Component:
    for rule in COMPONENT_RULES:
        if (crash.signal or "").startswith(rule.signals):
            return rule.name
    if own_library(crash, stack.blame):
        return Component.OTHER
    if found := _from_the_stack(stack):
        named = None if stack.blame.function else _named_in_failure(crash)
        return named.name if named and named.inside == found else found
    is_helpers = is_one_of(HELPERS, stack.blame.function)
    if is_helpers and (found := _from_the_callers(stack)):
        return found
    if stack.tokens and not is_helpers and crash.kind != Kind.EXCEPTION:
        return Component.OTHER
    if named := _named_in_failure(crash):
        return named.name
    return crash.activity.component or _from_python_frames(crash)


def _from_the_stack(stack: StackReading) -> Component | None:
    """The blamed frame decides. Its callers only help where it is nameless or has no module."""
    function = stack.blame.function
    module = module_stem(stack.blame.module) if stack.blame.module else None
    if function and (found := _owner_of((function,), module)):
        return found
    functions = stack.functions[:1] if function and module else stack.functions
    return _owner_of(tuple(functions), module)


def _from_the_callers(stack: StackReading) -> Component | None:
    callers = (frame.name for frame in stack.fates if frame.meaningful and not is_one_of(HELPERS, frame.name))
    return _owner_of(tuple(islice(callers, 1)), None)


@lru_cache(maxsize=4096)
def _owner_of(functions: tuple[str, ...], module: str | None) -> Component | None:
    for rule in COMPONENT_RULES:
        if rule.matches(None, module) or any(rule.matches(name, None) for name in functions):
            return rule.name
    return None


def _named_in_failure(crash: Crash) -> ComponentRule | None:
    text = failure_text(crash).lower()
    return next((rule for rule in COMPONENT_RULES if any(part in text for part in rule.texts)), None)


def _from_python_frames(crash: Crash) -> Component:
    """The innermost frames decide, as far as they are all in packages that a rule knows."""
    rules: list[ComponentRule] = []
    for frame in crash.python_frames:
        rule = _package_owner(frame.file.replace("\\", "/"))
        if rule is None:
            break
        rules.append(rule)
    if rules:
        return min(rules, key=lambda rule: rule.rank).name
    return Component.PYTHON if crash.python_frames else Component.OTHER


@lru_cache(maxsize=4096)
def _package_owner(path: str) -> ComponentRule | None:
    return next((rule for rule in COMPONENT_RULES if any(package in path for package in rule.packages)), None)


def find_phase(crash: Crash, stack: StackReading) -> Phase | None:
    """The log or a decoder knows best. Otherwise the innermost frame that shows a phase decides."""
    if crash.activity.phase:
        return crash.activity.phase
    for frame in stack.fates:
        if phase := _native_phase(frame.name):
            return phase
    for python_frame in crash.python_frames:
        if phase := _python_phase(f"{python_frame.file}:{python_frame.function}"):
            return phase
    return None


@lru_cache(maxsize=16384)
def _native_phase(function: str) -> Phase | None:
    return next((rule.name for rule in PHASE_RULES if is_one_of(rule.functions, function)), None)


@lru_cache(maxsize=4096)
def _python_phase(place: str) -> Phase | None:
    return next((rule.name for rule in PHASE_RULES if is_one_of(rule.python_functions, place)), None)
