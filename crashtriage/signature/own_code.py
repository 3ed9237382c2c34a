"""Whether the blamed frame is the user's own native code."""

import os

from crashtriage.model.case import Blame
from crashtriage.model.crash import Crash, Module
from crashtriage.model.enums import Component
from crashtriage.rules.runtime import COMPONENT_RULES
from crashtriage.signature.names import module_stem, normalise


def own_library(crash: Crash, blame: Blame) -> Module | None:
    """The capture marks what the user built. A runtime that they built from source is still not theirs."""
    library = next((module for module in crash.modules if module.own and _name(module) == blame.module), None)
    if library is None or not blame.function:
        return None
    loaded = {module.path: component for module in crash.modules if (component := _component(None, _name(module)))}
    # A runtime's build puts its helper libraries beside its own.
    folders = {os.path.dirname(path) for path, component in loaded.items() if component != Component.PYTHON}
    if library.path in loaded or os.path.dirname(library.path) in folders:
        return None
    # With the runtime loaded apart, its names here come from its headers. Otherwise it is linked in.
    functions = {frame.function for frame in crash.frames if frame.function and frame.module == blame.module}
    named = {_component(normalise(function).base, None) for function in functions}
    return library if named <= {None, *loaded.values()} else None


def _name(module: Module) -> str:
    return os.path.basename(module.path)


def _component(function: str | None, library: str | None) -> Component | None:
    stem = library and module_stem(library)
    return next((rule.name for rule in COMPONENT_RULES if rule.matches(function, stem)), None)
