"""Whether the user's version is one that a known crash affects."""

import re

from crashtriage.diagnosis.rules import CauseRule

_RELEASE = re.compile(r"\d{1,9}(?:\.\d{1,9}){0,2}")


def _release(version: str) -> tuple[int, ...]:
    numbers = _RELEASE.match(version)
    return tuple(map(int, numbers[0].split("."))) if numbers else ()


def check_version(rule: CauseRule, versions: dict[str, str]) -> tuple[bool, str | None]:
    """Whether it may be affected, and a note that says why."""
    release = _release(versions.get(rule.product or "", ""))
    if not release:
        return True, f"fixed in {rule.fixed_in}" if rule.fixed_in else None
    yours, padded = ".".join(map(str, release)), (*release, 0, 0)
    if rule.affected_from and padded < _release(rule.affected_from):
        return False, f"seen from {rule.affected_from} on, but you have {yours}"
    if not rule.fixed_in:
        return True, None
    if padded >= _release(rule.fixed_in):
        return False, f"fixed in {rule.fixed_in}, but you have {yours}, so this may be another bug"
    return True, f"fixed in {rule.fixed_in}, you have {yours}"
