"""Triton in text: the reason that stands below the source excerpt of a compile error."""

from crashtriage.model.crash import Crash
from crashtriage.text.hooks import Surroundings
from crashtriage.text.patterns import lazy

_PLACE = lazy(r"at \d+:\d+:")
_CARET_AND_REASON = lazy(r"\n *\^\n(\S.{0,1000})")


def amend(crash: Crash, around: Surroundings) -> None:
    thrown = crash.exception
    place = _PLACE.match(thrown.message) if thrown and thrown.message else None
    if thrown is None or place is None:
        return
    if reason := _CARET_AND_REASON.search(around.text, max(around.text.find(place[0]), 0)):
        thrown.message = f"{reason[1]}\n{thrown.message}"
