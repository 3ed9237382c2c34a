"""What a reduction is asked to do, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from crashtriage.experiments.reduce.graph import Operator
from crashtriage.store.records import SignedCrash

PLACEHOLDER = "{}"
Tell = Callable[[str], None]  # gets each line of progress


@dataclass
class Request:
    model: Path
    output: Path
    command: list[str]  # PLACEHOLDER stands for the model's path
    timeout: float | None = None  # for each trial; by default, five times the slowest first run
    repeat: int = 1
    jobs: int = 1
    python: str | None = None  # the user's, if the command does not show it
    injected: dict[str, str] = field(default_factory=dict)  # variables for every trial
    deadline: float | None = None  # by time.monotonic()
    known: SignedCrash | None = None  # what the command does on the model; saves the first runs
    share: bool = False  # also make the copy without weights, and the script


class Stop(Enum):
    """Why a reduction ended early."""

    INTERRUPTED = "interrupted"
    DEADLINE = "out of time"


@dataclass
class Reduced:
    signed: SignedCrash  # the small model's crash
    operators: list[Operator]  # those that are left
    original_size: int
    trials: int = 0  # every run of the command
    search_trials: int = 0
    stopped: Stop | None = None
    confirmed: bool = False  # the file that was written gave the same crash when it was run once more
    listing: list[str] = field(default_factory=list)
    shareable: Path | None = None
    real_constants: list[str] = field(default_factory=list)  # the shareable copy and the script hold their values
    script: str | None = None  # it was run, and gave the same crash
