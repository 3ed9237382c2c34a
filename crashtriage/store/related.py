"""Stored crashes that are like one, but have another signature."""

from crashtriage.model.case import Related, Signature
from crashtriage.signature.similarity import RELATED_FROM, leads, similarity
from crashtriage.store.records import Summary
from crashtriage.store.store import Store

_MOST_RELATED, _MOST_COMPARED = 5, 3000


def related_crashes(store: Store, features: list[str], own_keys: list[str]) -> list[Related]:
    candidates: dict[str, Summary] = {}
    for lead in leads(features):
        if len(candidates) < _MOST_COMPARED:
            candidates.update({other.key: other for other in store.summaries.values() if lead in other.features})
    related = []
    for other in list(candidates.values())[:_MOST_COMPARED]:
        score, reason = similarity(features, other.features.split("\n"))
        if score >= RELATED_FROM and other.key not in own_keys:
            related.append(Related(other.id, Signature(other.signature, other.title), round(score, 2), reason))
    return sorted(related, key=lambda found: -found.score)[:_MOST_RELATED]
