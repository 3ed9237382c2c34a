"""A night's crashes, or a store's, as an entry for each bug."""

from collections.abc import Callable

from crashtriage.common.errors import UserError
from crashtriage.model.case import Case
from crashtriage.model.overview import Bug, Overview, Standing
from crashtriage.store.builds import with_other_builds
from crashtriage.store.jobs import join_jobs, without_followers
from crashtriage.store.records import Summary
from crashtriage.store.store import Store, latest_first, latest_sources

MOST_BUGS = 1000


def overview(
    store: Store, crashes: list[Summary], case_of: Callable[[list[Summary]], Case], is_new: Callable[[Summary], bool]
) -> Overview:
    """`case_of` gives an example of some crashes. A bug is new if `is_new` holds for all that the store has of it."""
    crashes = without_followers(crashes, join_jobs(crashes))
    groups = sorted(_grouped(store, crashes), key=lambda group: -len(group))
    shown = [latest_first(group) for group in groups[:MOST_BUGS]]
    bugs = []
    for family in with_other_builds([group[0] for group in shown]):
        for place in family:
            group = shown[place]
            try:
                case = case_of(group)
            except UserError:
                continue  # the store names each record that it cannot read
            is_unseen = all(map(is_new, store.group(group[0].key).crashes))
            bug = Bug(case, len(group), latest_sources(group, len(group)), _standing(case, is_unseen))
            if place != family[0]:
                bug.other_build_of = shown[family[0]][0].key
            bugs.append(bug)
    return Overview(bugs, len(crashes), len(groups))


def _grouped(store: Store, crashes: list[Summary]) -> list[list[Summary]]:
    """Crashes with no id are put together by their title. That holds in this view only: the store keeps them apart."""
    joined = set(store.marks.joined())
    groups: dict[str, list[Summary]] = {}
    for crash in crashes:
        key = store.marks.family(crash.key)[0] if crash.key in joined else crash.signature or crash.title
        groups.setdefault(key, []).append(crash)
    return list(groups.values())


def _standing(case: Case, is_unseen: bool) -> Standing:
    history = case.history
    if history.returned:
        return Standing.RETURNED
    if history.fixed and (history.last_seen or "") <= history.fixed:
        return Standing.FIXED
    if history.issue or not is_unseen or any(known.certain for known in case.diagnosis.known):
        return Standing.KNOWN
    return Standing.NEW
