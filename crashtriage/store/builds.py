"""A stripped library's addresses hold in one build only, so one bug gets another id in each build."""

from crashtriage.signature.similarity import RELATED_FROM, similarity, stripped_library
from crashtriage.store.records import Summary

_MOST_COMPARED = 200  # for each library, so that the work stays linear
_TELLING_ADDRESSES = 2  # one shared address of twelve bits may be chance


def is_related(first: Summary, second: Summary) -> bool:
    """Alike enough to be the same bug, and ended in the same way."""
    if first.kind != second.kind or (first.signal and second.signal and first.signal != second.signal):
        return False
    return similarity(first.features.split("\n"), second.features.split("\n"))[0] >= RELATED_FROM


def with_other_builds(crashes: list[Summary]) -> list[list[int]]:
    """The crashes' places in the list, in order, with each followed by those that may be it in another build."""
    families: list[list[int]] = []
    by_library: dict[str, list[list[int]]] = {}
    for place, crash in enumerate(crashes):
        library = stripped_library(crash.features.partition("\n")[0]) if crash.signature else None
        candidates = by_library.setdefault(library, []) if library else []
        family = next((members for members in candidates if _fits(crash, [crashes[at] for at in members])), None)
        if family is None:
            family = []
            families.append(family)
            if len(candidates) < _MOST_COMPARED:
                candidates.append(family)
        family.append(place)
    return families


def _fits(crash: Summary, family: list[Summary]) -> bool:
    """Within one build, another id is another bug."""
    return is_related(crash, family[0]) and not any(_is_same_build(crash, other) for other in family[:_MOST_COMPARED])


def _is_same_build(first: Summary, second: Summary) -> bool:
    if first.build and second.build:
        return first.build == second.build
    if first.versions and second.versions:
        return first.versions == second.versions
    shared = set(first.features.split("\n")) & set(second.features.split("\n"))
    return sum(stripped_library(feature) is not None for feature in shared) >= _TELLING_ADDRESSES
