"""Find the few items that a crash needs. A trial is a whole compile, so trials are what is saved.

Each round puts the undecided items in order and finds the shortest start of that list which still crashes, together
with the items known to be needed. The last item of that start is needed too, and all that follow it can go.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum

from crashtriage.experiments.reduce.graph import Graph, Kept


class Answer(Enum):
    CRASHES = "the same crash"
    PASSES = "the crash is gone"
    UNCLEAR = "another failure, which may hide the crash"
    INVALID = "no valid model, so nothing was run"


# Judges several sets of items, side by side if it can.
Test = Callable[[list[Kept]], list[Answer]]

# Most crashes need one to three operators that follow one another.
_LIKELY_COUNTS = [0, 2, 6]
# Like `git bisect skip`: a cut that gives no answer is stepped round, until such cuts have cost this much in a row.
_PATIENCE = 8
_COSTS = {Answer.UNCLEAR: 4, Answer.INVALID: 1}


@dataclass
class _Bisection:
    """For the smallest count that crashes."""

    passes: int
    crashes: int
    guesses: list[int]
    unanswered: set[int] = field(default_factory=set)
    wasted: int = 0

    def next_counts(self, jobs: int) -> list[int]:
        counts = [count for count in dict.fromkeys(self.guesses) if self._is_open(count)][:jobs]
        splits = jobs - len(counts)
        # Even steps in the square root favour small models. They run faster, and of repeated blocks the first crashes.
        low, high = math.sqrt(self.passes + 1), math.sqrt(self.crashes + 1)
        for step in range(1, splits + 1):
            ideal = round((low + (high - low) * step / (splits + 1)) ** 2) - 1
            reach = len(self.unanswered) + jobs + 1
            nearby = [count for count in range(ideal - reach, ideal + reach + 1) if self._is_open(count)]
            unused = [count for count in nearby if count not in counts]
            counts += sorted(unused, key=lambda count: abs(count - ideal))[:1]
        return sorted(counts)

    def _is_open(self, count: int) -> bool:
        return self.passes < count < self.crashes and count not in self.unanswered

    def learn(self, count: int, answer: Answer) -> None:
        if count >= self.crashes:
            return
        if answer in _COSTS:
            self.unanswered.add(count)
            self.wasted += _COSTS[answer]
            if self.wasted <= _PATIENCE:
                return
        self.wasted = 0
        if answer is Answer.CRASHES:
            self.crashes = count
        else:
            self.passes = count


class Search:
    def __init__(self, test: Test, jobs: int) -> None:
        self._test, self._jobs = test, jobs
        self._needed: list[int] = []
        self._doubtful: list[int] = []  # kept only because the cut without them gave no answer

    def fewest_operators(self, graph: Graph, suspects: Kept) -> Kept:
        """The whole graph is known to crash, and an empty one not to."""
        narrowed = self._narrowed(graph, suspects)
        operators = sorted(narrowed or range(len(graph.operators)))
        # A start of the model's own order is valid as it stands: nothing in it loses its input.
        rest = self._round(operators, [len(operators) - 1] if narrowed == suspects else [], passes=0)
        return self._finish(rest, lambda items: graph.nearest_first(items, self._needed), _LIKELY_COUNTS)

    def fewest_items(self, items: list[int]) -> Kept:
        """`items` has the likeliest first."""
        return self._finish(items, list, [0])

    def _narrowed(self, graph: Graph, suspects: Kept) -> Kept | None:
        if not suspects:
            return None
        for kept in (suspects, graph.with_neighbours(graph.with_neighbours(suspects))):
            if self._test([kept]) == [Answer.CRASHES]:
                return kept
        return None

    def _finish(self, rest: list[int], ordered: Callable[[Iterable[int]], list[int]], likely: list[int]) -> Kept:
        guesses = likely
        while rest:
            before = len(rest)
            rest = self._round(ordered(rest), guesses, passes=-1)
            # Within a larger pattern nothing can go, so the next item is likely needed too.
            is_in_pattern = len(rest) == before - 1 and len(self._needed) > 2
            guesses = [len(rest) - 1] if is_in_pattern else [0]
        kept = frozenset(self._needed)
        for item in self._doubtful:
            if self._test([kept - {item}]) == [Answer.CRASHES]:
                kept -= {item}
        return kept

    def _round(self, items: list[int], guesses: list[int], passes: int) -> list[int]:
        """Adds at most one item to those that are needed, and returns those that are still undecided."""
        bisection = _Bisection(passes, len(items), guesses)
        while counts := bisection.next_counts(self._jobs):
            answers = self._test([frozenset(self._needed + items[:count]) for count in counts])
            for count, answer in zip(counts, answers, strict=True):
                bisection.learn(count, answer)
        if bisection.crashes == 0:
            return []
        last = bisection.crashes - 1
        self._needed.append(items[last])
        if last in bisection.unanswered:
            self._doubtful.append(items[last])
        return items[:last]
