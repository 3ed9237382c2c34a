"""A case as programs get it: from `--json`, `crashtriage.analyze` and `crashtriage.run`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import List

from crashtriage.model.case import Blame, FrameVerdict, History, KnownMatch, Related, Signature
from crashtriage.model.crash import Cause, Crash
from crashtriage.model.enums import Component


@dataclass
class Record(History, Crash):
    """The evidence, what the store knows of it, and the conclusions, side by side."""

    signature: Signature = field(default_factory=lambda: Signature(None, ""))
    basis: str = ""  # what the signature is made of
    component: Component = Component.OTHER
    blame: Blame = field(default_factory=Blame)
    cause: Cause = field(default_factory=Cause)
    next_steps: list[str] = field(default_factory=list)  # best first; commands stand between backticks
    known: list[KnownMatch] = field(default_factory=list)
    related: list[Related] = field(default_factory=list)
    fates: list[FrameVerdict] = field(default_factory=list)


class Records(List[Record]):
    """The crashes that one call found, in order."""

    def __init__(self) -> None:
        super().__init__()
        self.status: int | None = None  # the program's exit status, as a shell gives it; None from `analyze`
        self.problems: list[str] = []  # inputs that could not be read, and records that could not be stored
