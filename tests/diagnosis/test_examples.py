"""Every cause against its own examples and near misses."""

import re
from functools import cache

import msgspec
import pytest

from crashtriage.diagnosis.conditions import Test as ConditionTest
from crashtriage.diagnosis.conditions import match
from crashtriage.diagnosis.engine import fit_cause
from crashtriage.diagnosis.facts import Facts, is_fact
from crashtriage.diagnosis.rules import CauseRule, shipped_rule_files
from crashtriage.diagnosis.sentences import COMMAND_PLACEHOLDERS, PLACEHOLDER, is_story
from crashtriage.model.crash import Crash
from tests.support import FIXTURES, case_of, read

RULES = [
    pytest.param(rule, id=f"{runtime}: {(getattr(rule, 'summary', None) or rule.remark or rule.next[0])[:50]}")
    for runtime, file in shipped_rule_files()
    for rule in (*file.cause, *file.advice)
]


@cache
def cases_in(name):
    """An example is a log or a paste, or the JSON of evidence that only a process has."""
    (path,) = [*FIXTURES.glob(f"examples/*/{name}"), *FIXTURES.glob(f"pastes/{name}")]
    content = path.read_bytes()
    crashes = [msgspec.json.decode(content, type=Crash)] if path.suffix == ".json" else read(content)
    assert crashes, f"{name} shows no failure, so it tests nothing"
    return [case_of(crash) for crash in crashes]


def fits(rule, case):
    if not isinstance(rule, CauseRule):
        return match(rule.conditions, Facts(case)) is not None
    found = fit_cause(rule, case, Facts(case))
    return found is not None and (found.certain or not rule.when)


@pytest.mark.parametrize("rule", RULES)
def test_a_rule(rule):
    is_cause = isinstance(rule, CauseRule)
    assert not is_cause or (rule.matches and rule.must_not_match), "a cause needs an example and a near miss"
    for name in rule.matches:
        cases = [case for case in cases_in(name) if fits(rule, case)]
        assert cases, name
        if is_cause and rule.owner and rule.when:
            assert cases[0].diagnosis.cause.owner == rule.owner, f"another cause outranks it in {name}"
    for name in rule.must_not_match:
        assert not any(fits(rule, case) for case in cases_in(name)), name

    tests = [test for tests in rule.conditions + getattr(rule, "loose_conditions", []) for test in tests]
    patterns = [re.compile(text) for test in tests if test.test is ConditionTest.PATTERN for text in test.texts]
    quotable = {*COMMAND_PLACEHOLDERS, *(name for pattern in patterns for name in pattern.groupindex)}
    for sentence in (*rule.next, rule.summary if is_cause else rule.remark or ""):
        assert all(name in quotable or is_fact(name) for name in PLACEHOLDER.findall(sentence)), sentence
        assert all(map(is_story, PLACEHOLDER.findall(re.sub("`[^`]*`", "", sentence)))), (
            f"a fact outside backticks: {sentence}"
        )
