"""Crashes that someone has already explained."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

from crashtriage.common.rule_files import Rule, load_rules
from crashtriage.model.case import KnownMatch, Verdict
from crashtriage.model.crash import Crash
from crashtriage.signature.stackless import failure_text

CATALOGUE = Path(__file__).with_name("known.toml")
_TOP_FRAMES = 12


class Symptom(Rule):
    """Everything given must hold. All are plain text, not patterns."""

    signature: str | None = None
    frames: tuple[str, ...] = ()  # each is part of the name of one of the top frames
    text: tuple[str, ...] = ()  # each is in the exception, assertion, abort message or earlier errors
    component: str | None = None
    step: str | None = None
    operators: tuple[str, ...] = ()  # exactly these, in the layers being worked on

    def __post_init__(self) -> None:
        if not any(msgspec.structs.astuple(self)):
            raise ValueError("a match needs at least one condition")


class Known(Rule):
    title: str
    cause: str
    confidence: Literal["reproduced", "merged fix", "maintainer", "tentative"]
    match: Symptom | None = None
    loose_match: Symptom | None = None
    fix: str | None = None
    link: str | None = None
    product: str | None = None  # a key of Environment.versions
    affected_from: str | None = None
    fixed_in: str | None = None

    def __post_init__(self) -> None:
        if not (self.match or self.loose_match):
            raise ValueError("an entry needs a match or a loose_match")


class Catalogue(Rule):
    known: list[Known]


def load_known(path: Path) -> list[Known]:
    return load_rules(path, Catalogue).known


def find_known(crash: Crash, verdict: Verdict, entries: Iterable[Known]) -> list[KnownMatch]:
    text = "\n".join(
        [failure_text(crash), crash.abort_message or "", *crash.earlier_errors, *crash.environment.mismatches]
    )
    frames = "\n".join(frame.function or "" for frame in crash.frames[:_TOP_FRAMES])
    operators = {layer.op for group in crash.activity.layer_groups for layer in group if layer.op}

    def holds(symptom: Symptom) -> bool:
        exact = (
            (symptom.signature, verdict.signature.id),
            (symptom.component, verdict.component),
            (symptom.step, crash.activity.step),
        )
        return (
            all(part in frames for part in symptom.frames)
            and all(part in text for part in symptom.text)
            and all(wanted in (None, actual) for wanted, actual in exact)
            and (not symptom.operators or operators == set(symptom.operators))
        )

    matches = []
    for entry in entries:
        exactly = entry.match is not None and holds(entry.match)
        if exactly or (entry.loose_match and holds(entry.loose_match)):
            affected, note = _check_version(entry, crash.environment.versions.get(entry.product or ""))
            if exactly or affected:
                matches.append(
                    KnownMatch(
                        entry.title, exactly and affected, entry.cause, entry.confidence, entry.fix, entry.link, note
                    )
                )
    return sorted(matches, key=lambda match: not match.certain)


def _release(version: str, length: int = 3) -> tuple[int, ...]:
    numbers = re.match(r"\d{1,9}(?:\.\d{1,9})*", version)
    return tuple(map(int, numbers[0].split(".")[:length])) if numbers else ()


def _check_version(entry: Known, version: str | None) -> tuple[bool, str | None]:
    if version is None:
        return True, entry.fixed_in and f"fixed in {entry.fixed_in}"
    own = (*_release(version), 0, 0)
    yours = ".".join(map(str, _release(version)))
    if entry.affected_from and own < _release(entry.affected_from):
        return False, f"seen from {entry.affected_from} on, but you have {yours}"
    if entry.fixed_in and own >= _release(entry.fixed_in):
        return False, f"fixed in {entry.fixed_in}, but you have {yours}, so this may be another bug"
    return True, entry.fixed_in and f"fixed in {entry.fixed_in}, you have {yours}"
