"""Searching text cheaply: patterns that compile on first use, and one search for many plain texts."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any, cast


class _LazyPattern:
    def __init__(self, source: str, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        method = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, method)
        return method


def lazy(source: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`. A text needs few of the formats, and compiling them all would slow every start."""
    return cast(re.Pattern[str], _LazyPattern(source, flags))


def any_pattern(sources: Iterable[str]) -> re.Pattern[str]:
    return lazy("|".join(f"(?:{source})" for source in sources) or "(?!)")


def first_match(patterns: Iterable[re.Pattern[str]], text: str) -> re.Match[str] | None:
    for pattern in patterns:
        if match := pattern.search(text):
            return match
    return None


@cache
def _automaton(texts: tuple[str, ...]) -> Any:
    import ahocorasick_rs

    return ahocorasick_rs.BytesAhoCorasick([text.encode() for text in texts])


def occurrences(texts: tuple[str, ...], data: bytes) -> list[tuple[int, int, int]]:
    """For each: its index in `texts`, and where it starts and ends in `data`."""
    return cast(list[tuple[int, int, int]], _automaton(texts).find_matches_as_indexes(data, overlapping=True))
