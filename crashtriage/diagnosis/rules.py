"""Causes and advice, as the runtimes' `causes.toml` and `known.toml` and a team's own files hold them.

Sentences are markdown. They quote a fact in braces, always inside backticks: "Mend `{model_line}`."
"""

import re
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import msgspec

from crashtriage.common.errors import UserError
from crashtriage.common.markup import prose
from crashtriage.diagnosis.conditions import Alternatives, Table, check_patterns, parse_conditions
from crashtriage.model.enums import Basis, Owner, Word
from crashtriage.rules.files import RankedRule, Rule, load_from_runtimes, load_rules

_TEAMS_RANK = 0  # a team knows its own crashes best


class Confidence(Word):
    """How well a public report establishes a cause."""

    REPRODUCED = "reproduced"
    MERGED_FIX = "merged fix"
    MAINTAINER = "maintainer"
    DOCUMENTED = "documented"  # the documentation, or the source that prints the message, says so
    REPORTER = "reporter"  # someone who had the failure confirmed the cure
    TENTATIVE = "tentative"


class ConditionalRule(RankedRule, kw_only=True, dict=True):
    when: Table | list[Table] = msgspec.field(default_factory=list)
    next: tuple[str, ...] = ()  # a step that quotes an unknown fact is left out
    matches: tuple[str, ...] = ()  # examples, in fixtures/examples/RUNTIME or fixtures/pastes
    must_not_match: tuple[str, ...] = ()  # near misses

    @cached_property
    def conditions(self) -> Alternatives:
        return parse_conditions(self.when)


class CauseRule(ConditionalRule, kw_only=True):
    summary: str  # one sentence; the cause applies only if all that it quotes is known
    owner: Owner | None = None
    basis: Basis = Basis.KNOWN
    title: str | None = None  # with one, it is shown as a known crash
    source: str | None = None
    confidence: Confidence = Confidence.TENTATIVE
    maybe: Table | list[Table] = msgspec.field(default_factory=list)  # like `when`, but shown as a possibility only
    product: str | None = None  # a key of `environment.versions`
    affected_from: str | None = None
    fixed_in: str | None = None
    hides_error_in: str | None = None  # this code crashed while it reported an error, and that error is the cause

    @cached_property
    def loose_conditions(self) -> Alternatives:
        return parse_conditions(self.maybe)

    def __post_init__(self) -> None:
        if not (self.conditions or self.loose_conditions):
            raise ValueError("a cause needs `when` or `maybe`")


class AdviceRule(ConditionalRule, kw_only=True):
    """A step or a remark that does not depend on knowing the cause."""

    owners: tuple[Literal["user", "environment", "upstream", "unknown"], ...] = ("upstream", "unknown")  # whom it fits
    remark: str | None = None  # shown with what is suspected
    if_unexplained: bool = False  # it is left out once a known crash or an experiment explains the failure
    with_hidden_error: bool = False  # it fits even where the crash only hides an error

    def __post_init__(self) -> None:
        if not self.conditions:
            raise ValueError("advice needs `when`")


class Symptom(Rule):
    """The conditions of a `[[known]]` entry. All are plain text, and all must hold."""

    signature: str | None = None
    frames: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    component: str | None = None
    step: str | None = None
    operators: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.as_table():
            raise ValueError("a match needs at least one condition")

    def as_table(self) -> Table:
        tests = {
            "signature": [self.signature],
            "frames": self.frames,
            "any_error": self.text,
            "component": [self.component],
            "step": [self.step],
            "operators": [" ".join(sorted(set(self.operators)))],
        }
        return {fact: {"all": list(filter(None, texts))} for fact, texts in tests.items() if any(texts)}


class KnownEntry(Rule):
    """The short form of a cause, for a team's own files: its sentences are plain text."""

    title: str
    cause: str
    confidence: Confidence
    match: Symptom | None = None
    loose_match: Symptom | None = None
    owner: Owner | None = None
    fix: str | None = None
    link: str | None = None
    product: str | None = None
    affected_from: str | None = None
    fixed_in: str | None = None

    def __post_init__(self) -> None:
        if not (self.match or self.loose_match):
            raise ValueError("an entry needs a match or a loose_match")

    def as_cause(self) -> CauseRule:
        return CauseRule(
            when=self.match.as_table() if self.match else [],
            maybe=self.loose_match.as_table() if self.loose_match else [],
            title=self.title,
            summary=prose(self.cause),
            next=(prose(self.fix),) if self.fix else (),
            owner=self.owner,
            source=self.link,
            confidence=self.confidence,
            product=self.product,
            affected_from=self.affected_from,
            fixed_in=self.fixed_in,
            rank=_TEAMS_RANK,
        )


class RuleFile(Rule):
    cause: tuple[CauseRule, ...] = ()
    advice: tuple[AdviceRule, ...] = ()
    known: tuple[KnownEntry, ...] = ()


class Catalogue:
    def __init__(self, files: list[RuleFile]) -> None:
        causes = [rule for file in files for rule in (*file.cause, *(entry.as_cause() for entry in file.known))]
        self.causes = sorted(causes, key=lambda rule: rule.rank)
        self.advice = sorted((rule for file in files for rule in file.advice), key=lambda rule: rule.rank)


@cache
def shipped_rule_files() -> list[tuple[str, RuleFile]]:
    """Each with the name of its runtime."""
    return [item for name in ("causes.toml", "known.toml") for item in load_from_runtimes(name, RuleFile).items()]


def load_rule_file(path: Path) -> RuleFile:
    """A team's file. Its patterns are checked now, while an error can still name the file."""
    file = load_rules(path, RuleFile)
    tables = [rule.conditions for rule in (*file.cause, *file.advice)] + [rule.loose_conditions for rule in file.cause]
    try:
        for alternatives in tables:
            check_patterns(alternatives)
    except re.error as error:
        raise UserError(f"{path}: a bad pattern ({error}). Mend or remove that entry.") from error
    return file
