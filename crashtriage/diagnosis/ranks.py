"""From the states of a job's ranks to one story, which leads with the odd one out."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from crashtriage.common.markup import code
from crashtriage.model.job import RankState, RankStatus

_MOST_RUNS, _MOST_GROUPS = 8, 3
# A rank's own failure says more than what another record saw of it.
_MOST_TELLING_FIRST = (RankStatus.FAILED, RankStatus.ELSEWHERE, RankStatus.WAITING, RankStatus.VICTIM)
_NO_TIME = "~"  # sorts after every time


@dataclass
class Story:
    odd_rank: int | None  # whose record explains the job; None if no rank that was seen stands out
    sentence: str  # markdown, in lower case and with no full stop


def tell_story(states: Iterable[RankState], world_size: int | None = None) -> Story | None:
    """The states may come from several records, in any order. None if they show nothing that involves two ranks."""
    ranks = merged(states)
    failed, elsewhere, waiting, victims = (
        [state for state in ranks if state.status is status] for status in _MOST_TELLING_FIRST
    )
    if failed:
        first = min(failed, key=lambda state: state.time or _NO_TIME)
        return _failure(first, [state for state in ranks if state is not first])
    if not waiting and not victims:
        return _apart(elsewhere)
    waits = _waits(waiting) if waiting else f"{named(_numbers(victims))} gave up waiting"
    if elsewhere:
        groups = _by_function(elsewhere)
        late = ", and for ".join(f"{named(_numbers(group))}, which {_is_in(group)}" for group in groups[:_MOST_GROUPS])
        return Story(groups[0][0].rank, f"{waits} for {late}")
    if unseen := sorted(set(range(world_size or 0)) - set(_numbers(ranks))):
        return Story(None, f"{waits}, and {named(unseen)} {_verb(unseen, 'was', 'were')} not seen")
    groups = _by_function(waiting)
    return Story(groups[0][0].rank if len(groups) > 1 else None, waits)


def merged(states: Iterable[RankState]) -> list[RankState]:
    """One state for each rank, in the order of the ranks."""
    best: dict[int, RankState] = {}
    for state in sorted(states, key=lambda state: (_MOST_TELLING_FIRST.index(state.status), state.time or _NO_TIME)):
        best.setdefault(state.rank, state)
    return [best[rank] for rank in sorted(best)]


def named(ranks: list[int]) -> str:
    """As in "rank 1", "ranks 0 and 2" or "ranks 0-5 and 7"."""
    parts: list[str] = []
    for _, pairs in groupby(enumerate(sorted(ranks)), key=lambda pair: pair[1] - pair[0]):
        run = [rank for _, rank in pairs]
        parts += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else map(str, run)
    if len(parts) > _MOST_RUNS:
        parts[_MOST_RUNS:] = ["others"]
    listed = f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]
    return f"{_verb(ranks, 'rank', 'ranks')} {listed}"


def _failure(first: RankState, others: list[RankState]) -> Story | None:
    if not others:
        return None
    place = f", in {code(first.function)}" if first.function else ""
    clauses = [f"rank {first.rank} failed first{place}"]
    if later := [state.rank for state in others if state.status is RankStatus.FAILED]:
        clauses.append(f"{named(later)} failed too")
    if victims := [state.rank for state in others if state.status is RankStatus.VICTIM]:
        clauses.append(f"{named(victims)} fell because of it")
    if waiting := [state for state in others if state.status is RankStatus.WAITING]:
        clauses.append(f"{_waits(waiting)} for it")
    return Story(first.rank, "; ".join(clauses))


def _apart(ranks: list[RankState]) -> Story | None:
    if len(ranks) < 2:
        return None
    groups = _by_function(ranks)
    places = [f"{named(_numbers(group))} {_is_in(group)}" for group in groups[:_MOST_GROUPS]]
    stands_out = len(groups) > 1 and len(groups[0]) < len(groups[-1])
    return Story(groups[0][0].rank if stands_out else None, ", while ".join(places))


def _waits(waiting: list[RankState]) -> str:
    clauses = []
    for group in _by_function(waiting)[:_MOST_GROUPS]:
        ranks, function = _numbers(group), group[0].function
        collective = code(function) if function else "a collective"
        clauses.append(f"{named(ranks)} {_verb(ranks, 'waits', 'wait')} in {collective}")
    return ", while ".join(clauses)


def _by_function(states: list[RankState]) -> list[list[RankState]]:
    """The smallest group first."""
    groups = defaultdict(list)
    for state in states:
        groups[state.function].append(state)
    return sorted(groups.values(), key=len)


def _is_in(group: list[RankState]) -> str:
    function = group[0].function
    return f"{_verb(_numbers(group), 'is', 'are')} in {code(function) if function else 'no collective'}"


def _numbers(states: list[RankState]) -> list[int]:
    return [state.rank for state in states]


def _verb(ranks: list[int], one: str, several: str) -> str:
    return one if len(ranks) == 1 else several
