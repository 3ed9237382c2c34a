"""From a crash to its record, and from a record to all that is known about it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from crashtriage.common.clock import timestamp
from crashtriage.common.errors import UserError
from crashtriage.model.case import Case, Related, Signature, Verdict
from crashtriage.model.crash import Crash
from crashtriage.signature.known import CATALOGUE, Known, find_known, load_known
from crashtriage.signature.similarity import RELATED_FROM, leads, similarity
from crashtriage.signature.verdict import triage
from crashtriage.store import records
from crashtriage.store.records import Summary
from crashtriage.store.store import Store

_MOST_RELATED, _MOST_COMPARED = 5, 3000


@dataclass
class SignedCrash:
    crash: Crash  # scrubbed
    verdict: Verdict
    summary: Summary
    new_file: str | None = None
    failure: str | None = None


def judge(found: Crash) -> SignedCrash:
    """Scrub and sign a crash, without storing it."""
    from crashtriage.privacy.secrets import scrub

    now = timestamp()
    found.time = found.time or now
    crash = scrub(found)
    verdict = triage(crash)
    return SignedCrash(crash, verdict, records.summarise(crash, verdict, now))


def file_crash(store: Store, found: Crash) -> SignedCrash:
    filed = judge(found)
    name = records.file_name(filed.crash)
    try:
        # A run's crash cannot be read again from anywhere.
        if store.write(name, records.encode(filed.crash, filed.summary), durable=found.source is None):
            filed.new_file = name
    except OSError as error:
        filed.failure = (
            f"not stored in {store.home}: {error.strerror}. Free some room, or set CRASHTRIAGE_HOME to another folder."
        )
    return filed


class Cases:
    def __init__(self, store: Store) -> None:
        self.problems: list[str] = []
        self._store = store

    @cached_property
    def _known(self) -> list[Known]:
        entries = []
        for path in [*sorted((self._store.home / "known").glob("*.toml")), CATALOGUE]:
            try:
                entries += load_known(path)
            except UserError as problem:
                self.problems.append(str(problem))
        return entries

    def of(self, crash: Crash, verdict: Verdict, with_related: bool = True) -> Case:
        key = verdict.signature.id or crash.id
        group = self._store.group(key)
        case = Case(crash, verdict, self._store.history(group), find_known(crash, verdict, self._known))
        case.history.same_as = [other for other in group.keys if other != key]
        case.related = self._related(verdict, group.keys) if with_related else []
        return case

    def first_readable(self, summaries: Iterable[Summary], with_related: bool = True) -> Case:
        for summary in summaries:
            try:
                crash = records.read_crash(self._store.path(summary.id))
                return self.of(crash, triage(crash), with_related)
            except UserError as problem:
                self.problems.append(str(problem))
        raise UserError(self.problems.pop())

    def _related(self, verdict: Verdict, own_keys: list[str]) -> list[Related]:
        candidates: dict[str, Summary] = {}
        for lead in leads(verdict.features):
            if len(candidates) < _MOST_COMPARED:
                having = [summary for summary in self._store.summaries.values() if lead in summary.features]
                candidates.update({summary.key: summary for summary in having})
        related = []
        for key in list(candidates)[:_MOST_COMPARED]:
            other = candidates[key]
            score, reason = similarity(verdict.features, other.features.split("\n"))
            if score >= RELATED_FROM and key not in own_keys:
                related.append(Related(other.id, Signature(other.signature, other.title), round(score, 2), reason))
        return sorted(related, key=lambda found: -found.score)[:_MOST_RELATED]


def as_json(case: Case, explain: bool = False) -> dict[str, Any]:
    verdict = msgspec.to_builtins(case.verdict)
    fields: dict[str, Any] = msgspec.to_builtins(case.crash) | msgspec.to_builtins(case.history)
    fields["activity"]["phase"] = case.verdict.phase
    del fields["environment"]["private_names"]
    fields |= {name: verdict[name] for name in ("signature", "component", "blame", "basis", *["fates"] * explain)}
    return fields | {"known": msgspec.to_builtins(case.known), "related": msgspec.to_builtins(case.related)}
