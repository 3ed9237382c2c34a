"""Weigh the causes that fit a case, and gather the advice that fits its owner."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass

from crashtriage.common.markup import code, plain
from crashtriage.diagnosis.conditions import match
from crashtriage.diagnosis.facts import Facts
from crashtriage.diagnosis.rules import AdviceRule, Catalogue, CauseRule
from crashtriage.diagnosis.sentences import with_facts
from crashtriage.diagnosis.trackers import choose_tracker
from crashtriage.diagnosis.versions import check_version
from crashtriage.diagnosis.victims import is_victim
from crashtriage.model.case import Case, Diagnosis, KnownMatch
from crashtriage.model.crash import Cause
from crashtriage.model.enums import Basis, Kind, Owner
from crashtriage.model.hang import HangKind

_log = logging.getLogger(__name__)
_OWN_COMMAND = re.compile(r"`crashtriage \w+ [^`]*\{command\}`$")  # `crashtriage run -- {command}`
_UNKNOWN = "The evidence does not show the cause."


@dataclass
class FittingCause:
    rule: CauseRule
    certain: bool
    summary: str
    steps: list[str]
    version_note: str | None


def diagnose(case: Case, catalogue: Catalogue) -> Diagnosis:
    facts = Facts(case)
    fitting = [found for rule in catalogue.causes if (found := fit_cause(rule, case, facts))]
    certain = [found for found in fitting if found.certain]
    hiding = next((found for found in certain if found.rule.hides_error_in), None)
    causes = _best_first([found for found in certain if not found.rule.hides_error_in], hiding is not None)
    cause = _cause(case, causes, hiding)
    if case.crash.kind is Kind.RUNNING:
        return Diagnosis(cause)
    diagnosis = Diagnosis(cause, tracker=choose_tracker(case))
    diagnosis.known = [
        _known(found) for found in sorted(fitting, key=lambda found: not found.certain) if found.rule.title
    ]
    diagnosis.hidden_in = hiding.rule.hides_error_in if hiding else None
    if finding := case.crash.finding:
        diagnosis.steps += filter(None, [finding.way_out, *finding.steps])
    for found in filter(None, [hiding, *causes]):
        # A cause with another owner would send the user two ways at once.
        if found.rule.owner in (None, diagnosis.cause.owner) and _is_telling(found, diagnosis.cause):
            diagnosis.steps += found.steps
    # Advice is for finding the cause, or a way round it.
    for rule in () if case.crash.finding else catalogue.advice:
        _add_advice(diagnosis, rule, facts)
    if case.crash.experiments:
        diagnosis.steps = [step for step in diagnosis.steps if "`crashtriage investigate " not in step]
    diagnosis.steps = _distinct([*diagnosis.steps, *_closing_step(case, diagnosis)])
    return diagnosis


def fit_cause(rule: CauseRule, case: Case, facts: Facts) -> FittingCause | None:
    groups = match(rule.conditions, facts)
    is_exact = groups is not None
    if groups is None:
        groups = match(rule.loose_conditions, facts)
    if groups is None:
        return None
    is_affected, note = check_version(rule, case.crash.environment.versions)
    summary = with_facts(rule.summary, facts, groups)
    if summary is None or not (is_exact or is_affected):
        _log.debug("passed over a cause, for its versions or an unknown fact: %s", rule.summary)
        return None
    _log.debug("a cause fits: %s", summary)
    return FittingCause(rule, is_exact and is_affected, summary, _filled(rule.next, facts, groups), note)


def _filled(sentences: tuple[str, ...], facts: Facts, groups: dict[str, str]) -> list[str]:
    return [filled for sentence in sentences if (filled := with_facts(sentence, facts, groups))]


def _best_first(causes: list[FittingCause], error_is_hidden: bool) -> list[FittingCause]:
    """By rank, but any suspicion comes after what is observed or known. A hidden error is the whole story."""
    if error_is_hidden:
        causes = [found for found in causes if _reads_the_error(found.rule)]
    return sorted(causes, key=lambda found: (found.rule.basis is Basis.SUSPECTED, found.rule.rank))


def _reads_the_error(rule: CauseRule) -> bool:
    return any(test.fact.endswith(("error", "exception.message")) for tests in rule.conditions for test in tests)


def _is_telling(found: FittingCause, cause: Cause) -> bool:
    """Once the cause is established, the steps for a mere suspicion would only distract."""
    if cause.basis is Basis.EXPERIMENT and cause.owner is Owner.UPSTREAM and found.rule.owner is None:
        return False  # these have the user look for a mistake of their own
    return found.rule.basis is not Basis.SUSPECTED or cause.basis is Basis.SUSPECTED


def _cause(case: Case, causes: list[FittingCause], hiding: FittingCause | None) -> Cause:
    if case.crash.finding:
        return case.crash.finding.cause
    if not causes:
        return Cause(hiding.summary, None, hiding.rule.basis) if hiding else Cause(_UNKNOWN, None, Basis.OBSERVED)
    best = causes[0]
    summary = f"The crash only hides an error: {best.summary[:1].lower()}{best.summary[1:]}" if hiding else best.summary
    return Cause(summary, best.rule.owner, best.rule.basis)


def _known(found: FittingCause) -> KnownMatch:
    rule = found.rule
    fix = plain(found.steps[0]) if found.steps and "{command" not in found.steps[0] else None
    return KnownMatch(
        rule.title or "", found.certain, plain(found.summary), rule.confidence, fix, rule.source, found.version_note
    )


def _add_advice(diagnosis: Diagnosis, rule: AdviceRule, facts: Facts) -> None:
    if (diagnosis.cause.owner or "unknown") not in rule.owners or (diagnosis.hidden_in and not rule.with_hidden_error):
        return
    if rule.if_unexplained and any(known.certain for known in diagnosis.known):
        return
    groups = match(rule.conditions, facts)
    if groups is not None:
        diagnosis.steps += _filled(rule.next, facts, groups)
        diagnosis.remarks += _filled((rule.remark,) if rule.remark else (), facts, groups)


def _distinct(steps: list[str]) -> list[str]:
    """Several rules may advise the same command. The best reason for it is first."""
    by_action: dict[str, str] = {}
    for step in steps:
        command = _OWN_COMMAND.search(step)
        by_action.setdefault(command[0] if command else step, step)
    return list(by_action.values())


def _closing_step(case: Case, diagnosis: Diagnosis) -> Iterator[str]:
    """Where to report it. The user's own fault and a broken installation go to no tracker."""
    tracker, owner = diagnosis.tracker, diagnosis.cause.owner
    if case.history.issue and not case.history.returned:
        yield f"Your team has reported it already: {code(case.history.issue)}."
        return
    if owner in (Owner.USER, Owner.ENVIRONMENT):
        return
    if case.crash.hang and case.crash.hang.kind in (HangKind.WAITING, HangKind.PROGRESS):
        return  # nothing shows a fault in the code that waits
    if case.crash.job and is_victim(case.crash):
        return
    if tracker is None:
        if case.verdict.blame.module or case.verdict.blame.function:
            yield "No tracker was chosen. If the code at the top of the stack is not yours, report it to its authors."
        return
    diagnosis.is_for_tracker = True
    where = f"{tracker.repository}, because {tracker.reason}."
    if any(known.certain and known.link for known in diagnosis.known):
        yield f"It is known, so read its link first. Anything new goes to {where}"
    elif owner is Owner.UPSTREAM:
        yield f"Report it to {where}"
    else:
        yield f"If the model and its inputs prove to be right, report it to {where}"
