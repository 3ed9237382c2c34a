"""Single runs of the user's command, each within its time limit and the budget."""

import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from crashtriage.common.markup import code, plain
from crashtriage.common.printable import one_line
from crashtriage.experiments.trials import Ending, Trial, run_trial
from crashtriage.model.case import Case
from crashtriage.model.crash import Crash
from crashtriage.model.enums import Kind
from crashtriage.pipeline import Cases
from crashtriage.process.gpu.dumps import run_with_gpu_dumps
from crashtriage.process.launch.options import TIMED_OUT, Launch
from crashtriage.process.launch.patching import drop_patch_frames, patch_variables, read_notes
from crashtriage.process.launch.supervisor import run_program
from crashtriage.rules.experiments import RUN_FOLDER, Change, Result, RunEnding
from crashtriage.rules.patches import VERBOSE, verbose_command
from crashtriage.store.records import SignedCrash
from crashtriage.store.store import Store

UNCHANGED = Change("unchanged", took_effect=lambda result: True)
# A change may bring a cold compile or a slow allocator, and a run that passes goes further than one that fails.
_SHORTEST_LIMIT, _LIMIT_FACTOR = 180.0, 10


class OutOfTime(Exception):
    """The budget is spent."""


@dataclass
class Plan:
    """The user's command and options, which hold for every run."""

    launch: Launch
    budget: float  # seconds
    verbose_compile: bool = False
    gpu: bool = False


class Bench:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self.launch, self.folder = plan.launch, folder
        self.deadline = time.monotonic() + plan.budget
        self.runs = 0
        self.status = 0  # of the first run that failed
        self.first: Case | None = None  # its failure, with the evidence not yet scrubbed
        self.first_signed: SignedCrash | None = None
        self.is_interrupted = False
        self.known: set[str] = set()  # the failures that the unchanged command has had
        self._patches: dict[str, object] = {VERBOSE: True} if plan.verbose_compile else {}
        self._gpu = plan.gpu
        self._slowest = 0.0
        self._cases = Cases(Store())

    @property
    def time_limit(self) -> float:
        if self.launch.timeout:
            return self.launch.timeout
        return max(_LIMIT_FACTOR * self._slowest, _SHORTEST_LIMIT) if self._slowest else float("inf")

    def time_left(self) -> float:
        """Raises OutOfTime if there is none."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        return left

    def run(self, change: Change) -> Result:
        if self.is_interrupted:
            raise KeyboardInterrupt
        left = self.time_left()
        self.runs += 1
        print(f"crashtriage: run {self.runs}, {one_line(plain(change.words))}: ", end="", file=sys.stderr, flush=True)
        ending = "stopped"
        try:
            started = time.monotonic()
            result = self._run(change, left)
            seconds = time.monotonic() - started
            ending = f"{one_line(plain(result.description))} ({seconds:.1f} s)"
        finally:
            print(ending, file=sys.stderr, flush=True)
        if change is UNCHANGED and result.ending is not RunEnding.TIMED_OUT:
            self._slowest = max(self._slowest, seconds)
        return result

    def _run(self, change: Change, time_left: float) -> Result:
        folder = Path(tempfile.mkdtemp(prefix="run-", dir=self.folder))
        crashes: list[Crash] = []

        def collect(crash: Crash) -> None:
            drop_patch_frames(crash)
            crashes.append(crash)

        launch = replace(self._launch_with(change, folder), timeout=min(self.time_limit, time_left), on_crash=collect)
        trial = run_trial(launch, self.known, run_with_gpu_dumps if self._gpu or change.gpu else run_program)
        case = self._case_of(trial, crashes)
        if trial.status == TIMED_OUT and time.monotonic() >= self.deadline:
            if self.runs > 1 or case is None:
                raise OutOfTime
            case.crash.notes.append("The budget ended this run, so it may only be slow. Raise --budget if so.")
        if self.first is None:
            self.status, self.first_signed = trial.status, trial.signed
        result = Result(
            change, RunEnding.PASSED, folder, case, read_notes(folder), trial.output.decode(errors="replace")
        )
        if trial.ending is not Ending.SUCCESS:
            result.ending = self._judge(change, case)
        result.description = self._describe(result, trial.status)
        if not change.took_effect(result):
            result.ending, result.description = (
                RunEnding.NO_EFFECT,
                f"{RunEnding.NO_EFFECT.value} ({result.description})",
            )
        return result

    def _launch_with(self, change: Change, folder: Path) -> Launch:
        launch, patches = self.launch, self._patches | change.patches
        injected = launch.injected | {
            name: value.replace(RUN_FOLDER, str(folder)) for name, value in change.variables.items()
        }
        if patches:
            injected |= patch_variables(patches, launch.environment, folder if change.patches else None)
        command = change.command or launch.command
        return replace(
            launch,
            command=verbose_command(command) if VERBOSE in patches else command,
            trial=True,
            core=None if self.first else launch.core,
            injected=injected,
            notes=[],
        )

    def _case_of(self, trial: Trial, crashes: list[Crash]) -> Case | None:
        if trial.signed is None:
            return None
        crash = next(crash for crash in crashes if crash.id == trial.signed.crash.id)
        return replace(self._cases.of(trial.signed, with_related=False), crash=crash)

    def _judge(self, change: Change, case: Case | None) -> RunEnding:
        if case is None:
            return RunEnding.DIFFERENT
        signature = case.verdict.signature
        self.first = self.first or case
        # Corrupt memory makes one command fail in several places.
        if change is UNCHANGED and case.crash.kind == self.first.crash.kind:
            self.known.add(signature.id or signature.title)
        if (signature.id or signature.title) in self.known:
            return RunEnding.SAME
        return RunEnding.TIMED_OUT if case.crash.kind == Kind.HANG else RunEnding.DIFFERENT

    def _describe(self, result: Result, status: int) -> str:
        if result.case is not None and result.case is self.first:
            return code(result.case.verdict.signature.title)
        if result.ending is RunEnding.SAME and result.case and result.case.crash.kind == Kind.CRASH:
            return "the same crash"
        if result.ending is not RunEnding.DIFFERENT:
            return str(result.ending.value)
        if result.case:
            return f"{result.ending.value}, {code(result.case.verdict.signature.title)}"
        last_words = "".join(f", {code(line, 160)}" for line in result.output.strip().splitlines()[-1:])
        return f"{result.ending.value if self.first else 'fails'}, with exit status {status}{last_words}"
