"""The one way through, for every crash, whatever it came from: sign, scrub, store, diagnose."""

from dataclasses import replace
from functools import cached_property

from crashtriage.common.clock import timestamp
from crashtriage.common.errors import UserError
from crashtriage.diagnosis.engine import diagnose
from crashtriage.diagnosis.rules import Catalogue, load_rule_file, shipped_rule_files
from crashtriage.model.case import Case, Verdict
from crashtriage.model.crash import Crash
from crashtriage.signature.verdict import triage
from crashtriage.store import records
from crashtriage.store.errors import not_stored
from crashtriage.store.records import SignedCrash, Summary
from crashtriage.store.related import related_crashes
from crashtriage.store.store import Store


def sign(found: Crash, signed_as: str | None = None) -> SignedCrash:
    """Signing comes before scrubbing, so that the secrets of one machine cannot change an id.

    `signed_as` is the id that the crash had before experiments added to its evidence.
    """
    from crashtriage.privacy.secrets import Scrubber

    now = timestamp()
    found.time = found.time or now
    verdict = triage(found)
    verdict.signature.id = signed_as or verdict.signature.id
    scrubber = Scrubber(found)
    crash = scrubber.crash()
    if crash != found:
        # A title may have been cut in the middle of a secret, so the words come from the scrubbed evidence.
        verdict = _with_id(triage(crash), verdict.signature.id)
    return SignedCrash(crash, verdict, records.summarise(crash, verdict, now))


def sign_and_store(store: Store, found: Crash, signed_as: str | None = None) -> SignedCrash:
    signed = sign(found, signed_as)
    name = records.file_name(signed.crash)
    try:
        # A run's crash cannot be read again from anywhere.
        if store.write(name, records.encode(signed.crash, signed.summary), durable=found.source is None):
            signed.new_file = name
    except OSError as error:
        signed.failure = not_stored(store.home, error)
    return signed


def _with_id(verdict: Verdict, signature_id: str | None) -> Verdict:
    verdict.signature.id = signature_id
    return verdict


class Cases:
    """Adds what a store knows, and the diagnosis."""

    def __init__(self, store: Store) -> None:
        self.problems: list[str] = []
        self._store = store

    def of(self, signed: SignedCrash, with_related: bool = True) -> Case:
        key, verdict = signed.summary.key, signed.verdict
        history = self._store.history_of(key)
        case = Case(self._with_other_ranks(signed.crash), verdict, history, is_stored=signed.failure is None)
        case.diagnosis = diagnose(case, self._catalogue)
        if with_related:
            case.related = related_crashes(self._store, verdict.features, [key, *history.same_as])
        return case

    def first_readable(self, summaries: list[Summary], with_related: bool = True) -> Case:
        for summary in summaries:
            try:
                crash = records.read_crash(self._store.path(summary.id))
                return self.of(SignedCrash(crash, _with_id(triage(crash), summary.signature), summary), with_related)
            except UserError as problem:
                self.problems.append(str(problem))
        raise UserError(self.problems.pop())

    def _with_other_ranks(self, crash: Crash) -> Crash:
        joined = self._store.jobs.get(crash.id) if crash.job else None
        return replace(crash, job=replace(crash.job, ranks=joined.ranks)) if crash.job and joined else crash

    @cached_property
    def _catalogue(self) -> Catalogue:
        teams = []
        for path in sorted((self._store.home / "known").glob("*.toml")):
            try:
                teams.append(load_rule_file(path))
            except (UserError, OSError) as problem:
                self.problems.append(str(problem))
        return Catalogue([*teams, *(file for _, file in shipped_rule_files())])
