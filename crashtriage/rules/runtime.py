"""What each `runtime.toml` says: a runtime's products, tracker, components, phases and frame rules."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

from crashtriage.model.enums import Component, Phase, Word
from crashtriage.rules.files import RankedRule, Rule, load_from_runtimes

R = TypeVar("R", bound=RankedRule)


class FrameAction(Word):
    """What a frame means for a signature. Changing a rule's action changes ids."""

    COUNT = "count"  # no rule applies
    SKIP = "skip"  # never counts
    WEAK = "weak"  # counts only where nothing else does
    WRAPPER = "wrapper"  # stands for the kernel or callback named in its template arguments, or is skipped
    KERNEL = "kernel"  # counts, and is the last frame that does: its callers differ between threads and releases
    OPERATOR = "operator"  # tells apart operators that share a kernel
    ANCHOR = "anchor"  # counts, and whatever is above it is garbage that it jumped to
    BOUNDARY = "boundary"  # the signature ends here, if it has begun
    LOOP = "loop"  # an interpreter's loop: a boundary, and the place of the crash if nothing above it counts
    END = "end"  # the signature ends here in any case
    ENTRY = "entry"  # like a boundary, but counts by its address where the crash is in it


@cache
def any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


def is_one_of(patterns: tuple[str, ...], subject: str | None) -> bool:
    return bool(patterns and subject and any_of(patterns).fullmatch(subject))


class FrameMatcher(RankedRule, kw_only=True):
    """Each pattern must match a whole normalised function name, module stem or source path."""

    functions: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    stripped_modules: tuple[str, ...] = ()  # for nameless frames only

    def matches(self, function: str | None, module: str | None, file: str | None = None) -> bool:
        if is_one_of(self.functions, function) or is_one_of(self.modules, module) or is_one_of(self.files, file):
            return True
        return not function and is_one_of(self.stripped_modules, module)


class FrameRule(FrameMatcher, kw_only=True):
    action: FrameAction
    reason: str
    counts_on_top: bool = False


class ComponentRule(FrameMatcher, kw_only=True):
    name: Component
    texts: tuple[str, ...] = ()  # in an assertion or an exception, in lower case
    packages: tuple[str, ...] = ()  # in the path of a Python frame, where nothing else tells
    signals: tuple[str, ...] = ()  # the start of the signal's name
    inside: Component | None = None  # it hides in that component's stripped library, and only its texts show it
    signs_by_step: bool = True  # False if a step of its log is too common to tell bugs apart without its layers


class PhaseRule(RankedRule, kw_only=True):
    name: Phase
    words: str | None = None  # as in "SIGSEGV during ..."; None for a phase that is not worth a mention
    functions: tuple[str, ...] = ()  # native functions that show it
    python_functions: tuple[str, ...] = ()  # the same for Python frames, as "/path/file.py:function"


class Product(RankedRule, kw_only=True):
    """Something with a version. `name` is its key in `environment.versions`."""

    name: str
    label: str
    aliases: tuple[str, ...] = ()  # other names for it in issue forms and banners, in lower case
    library: str | None = None  # a pattern for the start of its library's file name
    wheel: str | None = None  # a pattern for the start of the name of the wheel that ships it
    version_file: str | None = None  # in an archive, relative to the folder above the library's
    listed: bool = False  # `list` and the terminal view show its version


class TrackerRule(RankedRule, kw_only=True):
    name: str  # as `--template` takes it; the folder's `issue.md.j2` is the form
    repository: str
    label: str
    components: tuple[Component, ...]
    drives: tuple[str, ...] = ()  # with one of these among the callers, it also takes later trackers' failures


class Runtime(Rule):
    tracker: TrackerRule | None = None
    throwers: tuple[str, ...] = ()  # patterns found in the names of functions that throw or give up for their caller
    vague_errors: tuple[str, ...] = ()  # patterns found in errors that unrelated bugs share, so that they sign nothing
    helpers: tuple[str, ...] = ()  # patterns for the functions of an embedded library, whose caller is the component
    single_libraries: tuple[str, ...] = ()  # patterns for libraries that a process must not load two copies of
    generated_files: tuple[str, ...] = ()  # patterns for the whole path of Python code that it writes and runs
    victim_errors: tuple[str, ...] = ()  # texts in the errors that a rank gets when another has died or stalled
    product: tuple[Product, ...] = ()
    component: tuple[ComponentRule, ...] = ()
    phase: tuple[PhaseRule, ...] = ()
    frame: tuple[FrameRule, ...] = ()


RUNTIMES = load_from_runtimes("runtime.toml", Runtime)


def _ranked(rules_of: Callable[[Runtime], Iterable[R]]) -> list[R]:
    rules = [rule for runtime in RUNTIMES.values() for rule in rules_of(runtime)]
    return sorted(rules, key=lambda rule: rule.rank)


FRAME_RULES = _ranked(lambda runtime: runtime.frame)
COMPONENT_RULES = _ranked(lambda runtime: runtime.component)
PHASE_RULES = _ranked(lambda runtime: runtime.phase)
PRODUCTS = _ranked(lambda runtime: runtime.product)
TRACKERS = _ranked(lambda runtime: [runtime.tracker] if runtime.tracker else [])
VAGUE_ERRORS = tuple(pattern for runtime in RUNTIMES.values() for pattern in runtime.vague_errors)
HELPERS = tuple(pattern for runtime in RUNTIMES.values() for pattern in runtime.helpers)
VICTIM_ERRORS = tuple(text for runtime in RUNTIMES.values() for text in runtime.victim_errors)
THROWERS = tuple(pattern for runtime in RUNTIMES.values() for pattern in runtime.throwers)
GENERATED_FILES = tuple(pattern for runtime in RUNTIMES.values() for pattern in runtime.generated_files)
SINGLE_LIBRARIES = tuple(pattern for runtime in RUNTIMES.values() for pattern in runtime.single_libraries)


def component_names() -> list[str]:
    return list(dict.fromkeys([*map(str, Component), *(str(rule.name) for rule in COMPONENT_RULES)]))


def listed_versions(versions: dict[str, str]) -> str:
    """As in "torch 2.2.1, tensorrt 8.5.3"."""
    names = [product.name for product in PRODUCTS if product.listed and product.name in versions]
    return ", ".join(f"{name} {versions[name]}" for name in names)


def phase_words(phase: Phase | None, component: Component | None) -> str | None:
    """Runtimes share the names of some phases, so the component's own runtime is asked first."""
    own = [runtime for runtime in RUNTIMES.values() if any(rule.name == component for rule in runtime.component)]
    rules = [*(rule for runtime in own for rule in runtime.phase), *PHASE_RULES]
    return next((rule.words for rule in rules if rule.name == phase), None)
