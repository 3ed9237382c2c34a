"""What to run and how, and what came of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from crashtriage.model.crash import Crash

TIMED_OUT = 124


@dataclass
class Launch:
    command: list[str]
    timeout: float | None = None
    live: bool = False
    prompt: bool = False
    trace: bool = True
    core: Path | None = None
    trial: bool = False  # one of many runs: it gets no input, shows no output and leaves no process behind
    injected: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # for every crash of this run
    on_crash: Callable[[Crash], None] = lambda _: None  # called at once, as the tree may run on for hours
    preload: tuple[str, ...] = ()  # modules that `on_crash` will need


@dataclass
class Outcome:
    status: int  # as a shell would give it
    crashes: list[Crash]
    interrupted: bool
