"""The `when` of a rule: tests of facts, which must all hold.

    when.signal = "SIGSEGV"              it has this text; some facts, such as this one, must equal it
    when.error = ["one", "other"]        it has one of these
    when.error.all = ["one", "other"]    it has all of these
    when.error.none = ["one", "other"]   it has none of these
    when.error.pattern = 'rank (?P<rank>\\d+)'   sentences may quote the named groups, as `{rank}`
    when.node = true                     it is known; false asks that it is not

A list of such tables holds if one of them does.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from crashtriage.diagnosis.facts import EXACT_FACTS, Facts, is_fact
from crashtriage.model.enums import Word

Table = dict[str, Any]


class Test(Word):
    ANY = "any"
    ALL = "all"
    NONE = "none"
    PATTERN = "pattern"
    KNOWN = "known"
    UNKNOWN = "unknown"


_TESTS_WITH_TEXTS = (Test.ANY, Test.ALL, Test.NONE, Test.PATTERN)
_HOLD_WITHOUT_A_VALUE = (Test.NONE, Test.UNKNOWN)


class Condition(NamedTuple):
    fact: str
    test: Test
    texts: tuple[str, ...] = ()

    def holds(self, facts: Facts, groups: dict[str, str]) -> bool:
        """A pattern's named groups are added to `groups`."""
        value = facts[self.fact]
        if not value:
            return self.test in _HOLD_WITHOUT_A_VALUE
        if self.test is Test.PATTERN:
            return self._search(value, groups)
        within = value.split("\n") if self.fact in EXACT_FACTS else value
        found = map(within.__contains__, self.texts)
        if self.test is Test.ANY:
            return any(found)
        if self.test is Test.NONE:
            return not any(found)
        return self.test is not Test.UNKNOWN and all(found)

    def _search(self, value: str, groups: dict[str, str]) -> bool:
        for pattern in self.texts:
            if match := re.search(pattern, value):
                groups |= match.groupdict("")
                return True
        return False


Alternatives = list[list[Condition]]


def parse_conditions(when: Table | list[Table]) -> Alternatives:
    tables = when if isinstance(when, list) else [when]
    # Patterns go last, so that most are never compiled.
    return [sorted(_conditions(table, ""), key=lambda found: found.test is Test.PATTERN) for table in tables if table]


def _conditions(table: Table, path: str) -> Iterator[Condition]:
    for key, value in table.items():
        fact, test = (path, Test(key)) if key in _TESTS_WITH_TEXTS else (f"{path}.{key}".lstrip("."), Test.ANY)
        if isinstance(value, dict):
            yield from _conditions(value, fact)
        elif not is_fact(fact):
            raise ValueError(f"there is no fact named {fact!r}")
        elif isinstance(value, bool):
            yield Condition(fact, Test.KNOWN if value else Test.UNKNOWN)
        else:
            yield Condition(fact, test, _texts(value, test))


def _texts(value: object, test: Test) -> tuple[str, ...]:
    texts = tuple(value) if isinstance(value, list) else (value,)
    if not texts or not all(isinstance(text, str) and text for text in texts):
        raise ValueError(f"{test} needs a text or a list of texts, not {value!r}")
    return texts


def check_patterns(alternatives: Alternatives) -> None:
    for conditions in alternatives:
        for condition in conditions:
            for pattern in condition.texts if condition.test is Test.PATTERN else ():
                re.compile(pattern)


def match(alternatives: Alternatives, facts: Facts) -> dict[str, str] | None:
    """The patterns' named groups, or None if no alternative holds."""
    for conditions in alternatives:
        groups: dict[str, str] = {}
        for condition in conditions:
            if not condition.holds(facts, groups):
                break
        else:
            return groups
    return None
