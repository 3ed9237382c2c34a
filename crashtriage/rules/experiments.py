"""What a runtime's `experiments.py` works with. That file lists its `INQUIRIES`, and `investigate` pursues them.

All sentences here are markdown, with the user's text in code spans.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from pathlib import Path
from typing import Any, Protocol

from crashtriage.model.case import Case
from crashtriage.model.crash import Crash, Experiment, Node
from crashtriage.model.enums import Owner

RUN_FOLDER = "{run_folder}"  # in a variable's value, it stands for a folder that is new for each run


class RunEnding(Enum):
    PASSED = "passes"
    SAME = "the same failure"
    DIFFERENT = "a different failure"
    TIMED_OUT = "still running at the time limit"
    NO_EFFECT = "the change did not take effect"
    UNTRIED = "not run"


@dataclass
class Change:
    """One way in which a run differs from the first."""

    words: str  # for the table: "one thread"
    took_effect: Callable[[Result], object]  # true if the run proves it; otherwise the run shows nothing
    variables: dict[str, str] = field(default_factory=dict)
    patches: dict[str, object] = field(default_factory=dict)  # each one's setting, by the name in a `patches.py`
    command: list[str] | None = None  # in place of the user's
    gpu: bool = False  # as under `run --gpu`
    if_passes: str = "Nothing, as the failure did not come."  # what that shows
    if_same: str = "This change makes no difference."
    rules_out: str = ""  # if the failure stays
    only_observes: bool = False  # it is there to see the failure better, so a pass is worth nothing


@dataclass
class Result:
    """The last run with a change."""

    change: Change
    ending: RunEnding
    folder: Path
    case: Case | None = None  # what went wrong, if anything was recorded
    notes: dict[str, list[Any]] = field(default_factory=dict)  # from the patches
    output: str = ""  # of a failure that was no crash
    description: str = ""  # how it went, in words
    passes: int = 0  # in a row
    row: Experiment = field(default_factory=lambda: Experiment("", "", ""))  # an inquiry may say what it shows

    @property
    def passed(self) -> bool:
        return self.ending is RunEnding.PASSED

    @property
    def same(self) -> bool:
        return self.ending is RunEnding.SAME

    def noted(self, name: str) -> list[Any]:
        return self.notes.get(name, [])


@dataclass
class Reduction:
    nodes: list[Node]  # those that the failure needs
    original_size: int
    steps: list[str]  # where the small model is


class Lab(Protocol):
    """Its methods that run something raise an exception at Ctrl-C and when the time is spent. Let that pass."""

    case: Case  # the first failure, diagnosed without experiments
    crash: Crash  # what will be stored: an inquiry may add the evidence that it finds
    command: list[str]
    environment: dict[str, str]
    folder: Path  # for the inquiries' own files, until the investigation ends

    @property
    def owner(self) -> Owner | None:
        """Who must act, if the first failure alone establishes that."""

    @property
    def is_erratic(self) -> bool:
        """Unchanged runs ended in different ways."""

    def attempt(self, change: Change) -> Result:
        """Run with the change, and add a row to the table. If the failure is flaky, that takes several runs."""

    def confirm(self, result: Result, is_long_shot: bool = False) -> bool:
        """Whether a pass is more than luck. No conclusion may rest on a pass without this.

        A long shot is a change that nothing in the evidence points to. It takes more runs.
        """

    def reduce(self, model: Path, command: list[str], beside: Sequence[Path] = ()) -> Reduction | None:
        """In `command`, {} stands for the model. Files `beside` it are kept, and the command then names the copies."""

    def replace_evidence(self, crash: Crash) -> None:
        """Store another run's crash, with its own signature, if the first one showed only an echo of the failure."""

    def conclude(
        self, summary: str, owner: Owner | None, steps: Sequence[str] = (), way_out: str | None = None
    ) -> None:
        """No other inquiry will start. This one may go on, and conclude again when it knows more."""


class Rank(IntEnum):
    """How telling an inquiry is for the failure at hand. The lowest goes first."""

    DECISIVE = 10  # the evidence asks for it, and it takes few runs
    LIKELY = 20  # it belongs to the runtime that failed
    ROUTINE = 30
    LONG_SHOT = 40
    LAST = 50


@dataclass(frozen=True)
class Inquiry:
    """A question that one or more experiments answer."""

    rank: Callable[[Lab], Rank | None]  # None if it does not apply; asked again after each inquiry
    pursue: Callable[[Lab], None]
    is_a_search: bool = False  # each pass decides what it tries next


def after_what_is_known(lab: Lab, summary: str) -> str:
    """A finding replaces the first failure's own cause, so it must not say less than that did."""
    return f"{lab.case.diagnosis.cause.summary} {summary}" if lab.owner else summary
