"""A model as the search sees it, whatever its format, and the plan for one smaller model."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

Kept = frozenset[int]  # indices into `Graph.operators`


@dataclass
class Operator:
    name: str
    kind: str
    reads: list[str]  # the names of values
    makes: list[str]
    parent: int | None = None  # the If or Loop whose body holds it
    line: str | None = None  # of the model's source: model.py:20


class Feed(Enum):
    """Where an operator gets a value whose maker was removed."""

    STORED = "stored"  # the real value is saved in the model, as a buffer
    NEW_INPUTS = "new inputs"  # the model gets another input, so the command must adapt to that
    OLD_INPUTS = "old inputs"  # an input that the model already has takes its place


@dataclass
class Cut:
    """All that a format needs to build a smaller model from the original."""

    kept: list[int]
    feed: Feed
    bypasses: dict[str, str] = field(default_factory=dict)  # from a removed operator's result to what replaces it
    loose: list[str] = field(default_factory=list)  # values that are still read, and that nothing makes any more

    def key(self) -> tuple[object, ...]:
        """Equal for cuts that give the same model."""
        return frozenset(self.kept), frozenset(self.bypasses.items()), self.feed is Feed.NEW_INPUTS and bool(self.loose)


@dataclass
class Graph:
    operators: list[Operator]  # each comes after its parent, and after those whose results it reads
    inputs: list[str]
    types: dict[str, str]  # where known; one value can replace another if these are equal
    uncuttable: set[str] = field(default_factory=set)  # values whose maker must stay while they are read
    body_results: dict[int, list[str]] = field(default_factory=dict)  # what the bodies of an If or Loop return

    @cached_property
    def _makers(self) -> dict[str, int]:
        return {value: index for index, operator in enumerate(self.operators) for value in operator.makes}

    def sources(self, index: int) -> list[int]:
        return [self._makers[value] for value in self.operators[index].reads if value in self._makers]

    def with_neighbours(self, kept: Kept) -> Kept:
        before = {source for index in kept for source in self.sources(index)}
        after = {index for index in range(len(self.operators)) if not kept.isdisjoint(self.sources(index))}
        return kept | before | after

    def nearest_first(self, others: Iterable[int], start: Iterable[int]) -> list[int]:
        """First what feeds `start`, by distance, and then the rest from the last backwards."""
        queue = deque(start)
        ranks = dict.fromkeys(queue, 0)
        while queue:
            for source in self.sources(queue.popleft()):
                if source not in ranks:
                    ranks[source] = len(ranks)
                    queue.append(source)
        return sorted(others, key=lambda index: (ranks.get(index, len(ranks)), -index))

    def cut(self, wanted: Kept, feed: Feed) -> Cut:
        kept = self._with_what_must_stay(wanted)
        replacements = self._replacements(kept, feed)
        cut = Cut(sorted(kept), feed)
        for value in dict.fromkeys(value for index in cut.kept for value in self._needs(index)):
            if value in replacements:
                cut.bypasses[value] = replacements[value]
            elif value in self._makers and self._makers[value] not in kept:
                cut.loose.append(value)
        return cut

    def _needs(self, index: int) -> list[str]:
        return self.operators[index].reads + self.body_results.get(index, [])

    def _with_what_must_stay(self, wanted: Kept) -> set[int]:
        kept, unvisited = set(wanted), list(wanted)
        while unvisited:
            index = unvisited.pop()
            makers = [self._makers.get(value) for value in self._needs(index) if value in self.uncuttable]
            for other in (*makers, self.operators[index].parent):
                if other is not None and other not in kept:
                    kept.add(other)
                    unvisited.append(other)
        return kept

    def _replacements(self, kept: set[int], feed: Feed) -> dict[str, str]:
        """Join what stays across the operators that go, wherever the types at both ends agree."""
        available = {value for index in kept for value in self.operators[index].makes}
        if feed is Feed.OLD_INPUTS:
            available.update(self.inputs)
        # For each removed value, the values upstream that stay: one of each type, and only the nearest few.
        upstream: dict[str, dict[str, str]] = {
            value: {self.types[value]: value} for value in available if value in self.types
        }
        replacements = {}
        for index, operator in enumerate(self.operators):
            if index in kept:
                continue
            offers = _nearest_of_each_type(upstream[value] for value in operator.reads if value in upstream)
            for value in operator.makes if offers else ():
                upstream[value] = offers
                if self.types.get(value) in offers:
                    replacements[value] = offers[self.types[value]]
        return replacements


_MOST_OFFERS = 8  # keeps the work for each operator constant


def _nearest_of_each_type(groups: Iterable[dict[str, str]]) -> dict[str, str]:
    merged: dict[str, str] = {}
    for group in groups:
        for value_type, value in group.items():
            if len(merged) < _MOST_OFFERS:
                merged.setdefault(value_type, value)
    return merged
