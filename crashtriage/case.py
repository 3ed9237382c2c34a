"""What triage and the store conclude about a crash. Reports are functions of a `Case`."""

from __future__ import annotations

from dataclasses import dataclass, field

from crashtriage.model import Crash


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
class Verdict:
    signature: Signature
    component: str
    blame: Blame
    meaningful_frames: list[int] = field(default_factory=list)  # indices into `Crash.frames` that are not plumbing


@dataclass
class KnownMatch:
    title: str
    certain: bool  # otherwise only a possibility
    cause: str
    fix: str | None = None
    link: str | None = None
    version_note: str | None = None  # "fixed in 8.4, you have 8.2.1"


@dataclass
class History:
    """What the store knows of the signature."""

    count: int = 1
    first_seen: str | None = None
    last_seen: str | None = None
    issue: str | None = None
    fixed: str | None = None  # when the team marked it fixed
    returned: bool = False  # seen again since then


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
    known: list[KnownMatch] = field(default_factory=list)
    related: list[Related] = field(default_factory=list)
