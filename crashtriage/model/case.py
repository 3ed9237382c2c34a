"""What triage and the store conclude about a crash. Reports are functions of a `Case`."""

from __future__ import annotations

from dataclasses import dataclass, field

from crashtriage.model.crash import Crash

COMPONENTS = (
    *("torch-jit", "torch", "torch-tensorrt", "tensorrt", "tensorrt-fusion", "myelin", "onnx-parser", "onnxruntime"),
    *("cuda", "python", "other"),
)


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
    component: str
    blame: Blame
    phase: str | None = None  # from the log, or else from the stack
    basis: str = ""  # what the signature is made of, or why there is none
    fates: list[FrameVerdict] = field(default_factory=list)  # one for each of the innermost frames
    features: list[str] = field(default_factory=list)  # what similarity compares, most telling first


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
class History:
    """What the store knows of the signature."""

    count: int = 1
    first_seen: str | None = None
    last_seen: str | None = None
    issue: str | None = None
    fixed: str | None = None  # when the team marked it fixed
    returned: bool = False  # seen again since then
    same_as: list[str] = field(default_factory=list)  # other signatures that the team declared to be this bug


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
