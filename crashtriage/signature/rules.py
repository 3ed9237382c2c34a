"""The rules that ship in rules.toml. Teams cannot change them, so a signature means the same everywhere."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from crashtriage.common.errors import UserError
from crashtriage.common.rule_files import Rule, load_rules

Action = Literal["skip", "weak", "wrapper", "kernel", "operator", "anchor", "boundary", "end", "entry"]
RULES_FILE = Path(__file__).with_name("rules.toml")


class Matcher(Rule):
    functions: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    stripped_modules: tuple[str, ...] = ()  # for nameless frames only

    def matches(self, function: str | None, module: str | None, file: str | None = None) -> bool:
        stripped = None if function else module
        subjects = (
            (self.functions, function),
            (self.modules, module),
            (self.files, file),
            (self.stripped_modules, stripped),
        )
        return any(patterns and subject and compiled(patterns).fullmatch(subject) for patterns, subject in subjects)


class FrameRule(Matcher, kw_only=True):
    action: Action
    reason: str
    counts_on_top: bool = False


class ComponentRule(Matcher, kw_only=True):
    name: str
    texts: tuple[str, ...] = ()  # in an assertion or an exception, in lower case


class Rules(Rule):
    version: int
    named_depth: int
    stripped_depth: int
    frame: list[FrameRule]
    component: list[ComponentRule]
    phases: dict[str, str]


@cache
def compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    try:
        return re.compile("|".join(patterns))
    except re.error as error:
        raise UserError(f"{RULES_FILE}: a bad pattern ({error}). Reinstall crashtriage.") from error


RULES = load_rules(RULES_FILE, Rules)


@lru_cache(maxsize=16384)
def frame_rule(function: str | None, module: str | None, file: str | None) -> FrameRule | None:
    return next((rule for rule in RULES.frame if rule.matches(function, module, file)), None)


@lru_cache(maxsize=16384)
def phase_of(function: str) -> str | None:
    return next((phase for phase, pattern in RULES.phases.items() if compiled((pattern,)).fullmatch(function)), None)
