"""Whose code failed, and in which phase of its work."""

from functools import lru_cache

from crashtriage.model.crash import Crash
from crashtriage.model.enums import Component, Phase
from crashtriage.rules.runtime import COMPONENT_RULES, PHASE_RULES, ComponentRule, is_one_of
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
    if stack.tokens:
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
    files = " ".join(frame.file for frame in crash.python_frames)
    for rule in COMPONENT_RULES:
        if any(package in files for package in rule.packages):
            return rule.name
    return Component.PYTHON if files else Component.OTHER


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
