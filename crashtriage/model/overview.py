"""Many crashes at a glance: an entry for each bug."""

from __future__ import annotations

from dataclasses import dataclass

from crashtriage.model.case import Case
from crashtriage.model.enums import Word


class Standing(Word):
    NEW = "new"
    KNOWN = "known"  # seen before, reported, or in a catalogue
    FIXED = "fixed"
    RETURNED = "RETURNED after its fix"


@dataclass
class Bug:
    example: Case  # its latest crash
    count: int
    sources: list[str]  # the files or commands that showed it, the latest first
    standing: Standing
    other_build_of: str | None = None  # the id of the entry above, which may be this bug in another build


@dataclass
class Overview:
    bugs: list[Bug]  # the most frequent first
    crash_count: int
    bug_count: int  # this includes rarer ones that `bugs` leaves out
