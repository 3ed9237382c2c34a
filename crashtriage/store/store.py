"""The store, as the commands see it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from crashtriage.common.errors import UserError
from crashtriage.model.case import History
from crashtriage.store import records
from crashtriage.store.access import access_of
from crashtriage.store.files import store_home, write_atomically
from crashtriage.store.index import Index
from crashtriage.store.jobs import JoinedJob, join_jobs, without_followers
from crashtriage.store.marks import Action, Marks, Subject, write_mark
from crashtriage.store.records import Summary

_ANCHORS = 8
_SIGNATURE_PREFIX = re.compile(r"ct\d+-")


@dataclass(slots=True)
class Group:
    """The crashes of one bug, or one crash that has no signature."""

    crashes: list[Summary]
    keys: list[str]

    @property
    def latest(self) -> Summary:
        return self.crashes[0] if len(self.crashes) == 1 else max(self.crashes, key=lambda crash: crash.stored)


class Store:
    def __init__(self) -> None:
        self.home = store_home()
        self._index = Index(self.home / "records")
        self._written: dict[str, Summary] = {}
        self._histories: dict[str, History] = {}  # by key; `include` keeps them up to date

    def write(self, name: str, content: bytes, durable: bool) -> bool:
        """False if that record is there already."""
        path = self._index.path_of(name)
        if self._is_whole(path):
            return False
        write_atomically(path, content, durable, access_of(self.home))
        return True

    def include(self, name: str, summary: Summary) -> None:
        """Count a record that was just written, by this process or a worker, without reading the folders again."""
        self._written[name] = summary
        if summary.id not in self._names:
            self._by_key[summary.key].append(summary)
            if history := self._histories.get(summary.key):
                _add_sighting(history, summary.time)
            if summary.job:
                vars(self).pop("jobs", None)
            self._names[summary.id], self.summaries[name] = name, summary

    def refresh(self) -> None:
        """Read the folders again, which also brings the index up to date."""
        for cached in ("summaries", "_names", "_by_key", "marks", "jobs"):
            vars(self).pop(cached, None)
        self._histories.clear()
        self.summaries = self._index.read(self._written)

    @staticmethod
    def _is_whole(path: Path) -> bool:
        try:
            return path.exists() and records.read_crash(str(path)) is not None
        except UserError:
            return False

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        return self._index.read(self._written)

    @cached_property
    def _names(self) -> dict[str, str]:
        return {summary.id: name for name, summary in self.summaries.items()}

    @cached_property
    def marks(self) -> Marks:
        return Marks(self.home / "marks", self._current_key)

    @cached_property
    def jobs(self) -> dict[str, JoinedJob]:
        return join_jobs(self.summaries.values())

    def _current_key(self, crash_id: str) -> str | None:
        name = self._names.get(crash_id)
        return self.summaries[name].key if name else None

    @property
    def problems(self) -> list[str]:
        return self._index.problems + self.marks.problems

    @cached_property
    def _by_key(self) -> dict[str, list[Summary]]:
        by_key = defaultdict(list)
        for summary in self.summaries.values():
            by_key[summary.key].append(summary)
        return by_key

    def group(self, key: str) -> Group:
        family = self.marks.family(key)
        return Group([crash for member in family for crash in self._by_key.get(member, ())], family)

    def groups(self) -> list[Group]:
        """The victims of another rank's failure are left out, since that rank's record lists them."""
        joined = set(self.marks.joined())
        families = {tuple(self.marks.family(key)): key for key in joined}
        alone = [Group(crashes, [key]) for key, crashes in self._by_key.items() if key not in joined]
        groups = alone + [self.group(key) for key in families.values()]
        for group in groups if self.jobs else ():
            group.crashes = without_followers(group.crashes, self.jobs)
        return [group for group in groups if group.crashes]

    def history(self, group: Group) -> History:
        times = [crash.time for crash in group.crashes]
        history = History(max(len(times), 1), min(times, default=None), max(times, default=None))
        if self.marks.issues or self.marks.fixed:
            history.issue = next(filter(None, map(self.marks.issues.get, group.keys)), None)
            history.fixed = max(filter(None, map(self.marks.fixed.get, group.keys)), default=None)
            history.returned = history.fixed is not None and _has_returned(group.crashes, history.fixed)
        history.former_ids = sorted({crash.former for crash in group.crashes if crash.former})
        return history

    def history_of(self, key: str) -> History:
        """It is remembered, or each of 10,000 crashes of one bug would go through all those before it."""
        if key in self._histories:
            return replace(self._histories[key])
        group = self.group(key)
        history = self.history(group)
        history.same_as = [other for other in group.keys if other != key]
        if group.crashes and not history.fixed and not history.same_as:
            self._histories[key] = replace(history)
        return history

    def path(self, crash_id: str) -> str:
        return str(self._index.path_of(self._names[crash_id]))

    def find(self, prefix: str | None) -> list[Summary]:
        """The crash that a prefix names, or all the crashes of that signature, latest first."""
        found = self.starting_with(prefix) if prefix is not None else self._latest()
        if not found:
            raise UserError(self._why_not_found(prefix))
        return found

    def _latest(self) -> list[Summary]:
        return latest_first(without_followers(self.summaries.values(), self.jobs))

    def starting_with(self, prefix: str) -> list[Summary]:
        wanted = prefix.strip().lower()
        crashes = [summary for summary in self.summaries.values() if summary.id.startswith(wanted)]
        signed = self.formerly_signed()
        known = dict.fromkeys([*self._by_key, *signed])
        signatures = [key for key in known if key.startswith(wanted) and _SIGNATURE_PREFIX.match(key)]
        if wanted and not crashes and not signatures:
            signatures = [key for key in known if key.partition("-")[2].startswith(wanted)]
        refuse_several(prefix, [*(crash.id for crash in crashes), *signatures])
        if not signatures:
            return crashes
        return latest_first([*self._by_key.get(signatures[0], ()), *signed.get(signatures[0], ())])

    def _why_not_found(self, prefix: str | None) -> str:
        problems = self._index.problems
        if prefix and (own := next((problem for problem in problems if f"/{prefix}" in problem), None)):
            return own
        if self.summaries:
            return f"no crash or signature starts with {prefix!r}. See: crashtriage list"
        if problems:
            return problems[0]
        return f"there are no crashes in {self.home} yet. Try: crashtriage run -- CMD, or crashtriage analyze FILE"

    def formerly_signed(self) -> dict[str, list[Summary]]:
        """People keep old ids in trackers and scripts, so crashes stay reachable by the id that their record holds."""
        by_former: dict[str, list[Summary]] = {}
        for summary in self.summaries.values():
            if summary.former:
                by_former.setdefault(summary.former, []).append(summary)
        return by_former

    def mark(self, action: Action, crashes: list[Summary], link: str | None = None) -> None:
        keys = [crash.key for crash in crashes]
        subjects = [Subject(key, [crash.id for crash in self._by_key[key][:_ANCHORS]]) for key in keys]
        write_mark(self.home / "marks", action, subjects, link)

    def record_files(self) -> list[Path]:
        return self._index.files()


def refuse_several(prefix: str, ids: list[str]) -> None:
    if len(ids) > 1:
        raise UserError(f"{prefix!r} starts more than one id ({', '.join(ids[:8])}). Give more of it.")


def _add_sighting(history: History, time: str) -> None:
    history.count += 1
    history.first_seen = min(history.first_seen or time, time)
    history.last_seen = max(history.last_seen or time, time)


def _has_returned(crashes: list[Summary], fixed: str) -> bool:
    """Any bad operand faults in the same kernel, so a crash from other code says nothing of the fix."""
    sites = {crash.site for crash in crashes if crash.time <= fixed}
    return any(crash.site in sites or not sites for crash in crashes if crash.time > fixed)


def latest_sources(crashes: list[Summary], most: int) -> list[str]:
    if len(crashes) == 1:
        return [crashes[0].source] if crashes[0].source else []
    return list(dict.fromkeys(crash.source for crash in latest_first(crashes) if crash.source))[:most]


def latest_first(crashes: Iterable[Summary]) -> list[Summary]:
    return sorted(crashes, key=lambda crash: crash.stored, reverse=True)
