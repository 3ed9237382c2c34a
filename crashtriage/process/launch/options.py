"""What to run and how, and what came of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from crashtriage.model.crash import Crash
from crashtriage.process.launch.procfs import own_environment

TIMED_OUT = 124


def ignore_crash(crash: Crash) -> None:
    """For callers that want only the outcome."""


@dataclass
class Launch:
    command: list[str]
    timeout: float | None = None
    live: bool = False
    prompt: bool = False
    trace: bool = True
    core: Path | None = None
    trial: bool = False  # one of many runs: it gets no input, shows no output and leaves no process behind
    stand_in: bool = False  # this process exists only for the program: it passes signals on, and stops with it
    environment: dict[str, str] = field(default_factory=own_environment)
    injected: dict[str, str] = field(default_factory=dict)  # added to the environment, and listed in reports
    notes: list[str] = field(default_factory=list)  # for every crash of this run
    on_crash: Callable[[Crash], None] = ignore_crash  # called at once, as the tree may run on for hours
    preload: tuple[str, ...] = ()  # what `on_crash` and the report will need, as a `Preloader` takes it


@dataclass
class Outcome:
    status: int  # as a shell would give it
    crashes: list[Crash]
    interrupted: bool
    signal: int | None = None  # the one that the program died of
    output: bytes = b""  # what is kept of it, if the program failed and no crash was caught in the act
