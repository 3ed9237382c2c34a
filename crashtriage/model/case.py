"""What is concluded about a crash. Reports are functions of a `Case`."""

from __future__ import annotations

from dataclasses import dataclass, field

from crashtriage.model.crash import Cause, Crash
from crashtriage.model.enums import Component, Phase


@dataclass
class Signature:
    id: str | None  # None when the evidence is too thin to merge on
    title: str


@dataclass
class Blame:
    """The first frame that means something."""

    function: str | None = None
    module: str | None = None
    frame_index: int | None = None


@dataclass
class FrameVerdict:
    """What the rules made of one frame."""

    name: str  # normalised
    meaningful: bool
    reason: str
    signs: bool = False  # it is in the signature


@dataclass
class Verdict:
    signature: Signature
    component: Component
    blame: Blame
    phase: Phase | None = None  # from the log, or else from the stack
    basis: str = ""  # what the signature is made of, or why there is none
    fates: list[FrameVerdict] = field(default_factory=list)  # one for each of the innermost frames
    features: list[str] = field(default_factory=list)  # what similarity compares, most telling first
    site: str = ""  # where the user's code met it, if the signature is one that unrelated mistakes share


@dataclass
class KnownMatch:
    title: str
    certain: bool  # otherwise only a possibility
    cause: str
    confidence: str  # of the cause
    fix: str | None = None
    link: str | None = None
    version_note: str | None = None  # "fixed in 8.4, you have 8.2.1"


@dataclass
class Tracker:
    template: str
    repository: str
    reason: str


@dataclass
class Diagnosis:
    """Its sentences are markdown, with the user's text in code spans. Steps may still hold `{command}`."""

    cause: Cause = field(default_factory=Cause)
    steps: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    known: list[KnownMatch] = field(default_factory=list)
    hidden_in: str | None = None  # the code that crashed while it reported an ordinary error
    tracker: Tracker | None = None  # whose form fits
    is_for_tracker: bool = False  # the last step is to report it there


@dataclass
class History:
    """What the store knows of the signature."""

    count: int = 1
    first_seen: str | None = None
    last_seen: str | None = None
    issue: str | None = None
    fixed: str | None = None  # when the team marked it fixed
    returned: bool = False  # seen again since then
    same_as: list[str] = field(default_factory=list)  # other signatures that the team declared to be this bug
    former_ids: list[str] = field(default_factory=list)  # what earlier rules signed its crashes as


@dataclass
class Related:
    crash_id: str
    signature: Signature
    score: float
    reason: str


@dataclass
class Case:
    crash: Crash
    verdict: Verdict
    history: History = field(default_factory=History)
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    related: list[Related] = field(default_factory=list)
    is_stored: bool = True
