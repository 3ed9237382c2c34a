"""Whose tracker a failure belongs in, if it is reported."""

from crashtriage.model.case import Case, Tracker
from crashtriage.rules.runtime import TRACKERS, TrackerRule


def choose_tracker(case: Case) -> Tracker | None:
    for rule in TRACKERS:
        if case.verdict.component in rule.components:
            return Tracker(rule.name, rule.repository, f"the failure is inside {rule.label}")
        if rule.drives and _is_under(rule, case):
            return Tracker(rule.name, rule.repository, f"it happened under a {rule.label} compile")
    return None


def _is_under(rule: TrackerRule, case: Case) -> bool:
    callers = [frame.name for frame in case.verdict.fates] + [frame.file for frame in case.crash.python_frames]
    is_caller = any(text in caller for caller in callers for text in rule.drives)
    return is_caller or case.crash.activity.component in rule.components
