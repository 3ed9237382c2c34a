"""Experiments on a command that has failed once. crashtriage/rules/experiments.py says what inquiries may ask of it."""

from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from crashtriage.common.markup import counted
from crashtriage.experiments.investigate.bench import UNCHANGED, Bench
from crashtriage.experiments.investigate.odds import Odds
from crashtriage.model.case import Case
from crashtriage.model.crash import Cause, Crash, Experiment, Finding
from crashtriage.model.enums import Basis, Owner
from crashtriage.rules.experiments import Change, Reduction, Result, RunEnding

RUNS_IF_IN_DOUBT = 6  # unchanged ones; a failure that comes every other time then shows as flaky 97 times in 100
_LUCK, _LUCK_OF_A_LONG_SHOT = 0.02, 0.005  # the highest chance that the passes behind a conclusion were luck
_FEWEST_RUNS, _MOST_RUNS, _ENOUGH_FAILURES = 10, 25, 5  # to measure a flaky failure
_TOO_FEW = "Too few runs to tell this pass from luck."
_SHOWS_NOTHING = {
    RunEnding.DIFFERENT: "Nothing, as a different failure is not a pass.",
    RunEnding.TIMED_OUT: "Nothing, as the run did not end. A higher `--timeout` may tell.",
    RunEnding.NO_EFFECT: "Nothing.",
    RunEnding.UNTRIED: "Nothing. The failure is so rare that passes would prove nothing.",
}


class Laboratory:
    def __init__(self, bench: Bench, case: Case, earlier_passes: int) -> None:
        self.case, self.crash = case, deepcopy(case.crash)
        self.command, self.environment, self.folder = bench.launch.command, bench.launch.environment, bench.folder
        # What experiments add must not give the bug another id than `run` gives it.
        self.signed_as = case.verdict.signature.id
        self.is_flaky = earlier_passes > 0
        self.has_unexplained_pass = False
        self._bench = bench
        self._unchanged = Counter({RunEnding.SAME: 1, RunEnding.PASSED: earlier_passes})
        self._failures_despite_changes = 0
        self._again = Experiment("again, unchanged", "", "")

    @property
    def owner(self) -> Owner | None:
        cause = self.case.diagnosis.cause
        return None if cause.basis is Basis.SUSPECTED else cause.owner

    @property
    def is_erratic(self) -> bool:
        return self.is_flaky or len(self._bench.known) > 1

    def repeat_unchanged(self, runs: int) -> None:
        """Until there have been so many such runs, or enough to measure a failure that proves flaky."""
        while self._unchanged.total() < runs or self._is_unmeasured():
            self._unchanged[self._bench.run(UNCHANGED).ending] += 1
            self.is_flaky = self.is_flaky or self._unchanged[RunEnding.SAME] < self._unchanged.total()
            self._describe_unchanged_runs()

    def attempt(self, change: Change) -> Result:
        tries = self._tries(change)
        if tries is None:
            result = Result(change, RunEnding.UNTRIED, self.folder, description=RunEnding.UNTRIED.value)
        else:
            result = self._bench.run(change)
        self.crash.experiments.append(result.row)
        self._record(result, result)
        self._pass_until(result, tries or 0)
        self.has_unexplained_pass = self.has_unexplained_pass or result.passed
        return result

    def confirm(self, result: Result, is_long_shot: bool = False) -> bool:
        if not result.passed:
            return False
        result.row.shows = _TOO_FEW
        if not self.is_flaky:
            # A control: the failure may be flaky after all, or an earlier run may have removed its cause.
            self.repeat_unchanged(max(self._unchanged.total() + 1, RUNS_IF_IN_DOUBT if is_long_shot else 0))
        needed = self._odds().passes_needed(_LUCK_OF_A_LONG_SHOT if is_long_shot else _LUCK)
        if needed is None:
            return False
        self._pass_until(result, needed)
        if result.passed:
            result.row.shows = result.change.if_passes
        elif result.same:
            self.is_flaky = True
            self.repeat_unchanged(0)
        return result.passed

    def reduce(self, model: Path, command: list[str], beside: Sequence[Path] = ()) -> Reduction | None:
        from crashtriage.experiments.investigate.reduction import reduce_for

        return reduce_for(self.crash, self._bench, model, command, beside, self._odds().tries_to_see_it())

    def replace_evidence(self, crash: Crash) -> None:
        self.crash = replace(crash, experiments=self.crash.experiments)
        self.signed_as = None

    def conclude(
        self, summary: str, owner: Owner | None, steps: Sequence[str] = (), way_out: str | None = None
    ) -> None:
        self.crash.finding = Finding(Cause(summary, owner, Basis.EXPERIMENT), list(steps), way_out)

    def _odds(self) -> Odds:
        # While it has never passed unchanged, each failure under a change that did not help shows it steady too.
        extra = 0 if self.is_flaky else self._failures_despite_changes
        return Odds(self._unchanged[RunEnding.SAME] + extra, self._unchanged.total() + extra)

    def _is_unmeasured(self) -> bool:
        runs = self._unchanged.total()
        if not self.is_flaky or runs >= _MOST_RUNS:
            return False
        return runs < _FEWEST_RUNS or 1 < self._unchanged[RunEnding.SAME] < _ENOUGH_FAILURES

    def _tries(self, change: Change) -> int | None:
        if not self.is_flaky:
            return 1
        return self._odds().tries_to_see_it() if change.only_observes else self._odds().passes_needed(_LUCK)

    def _pass_until(self, result: Result, passes: int) -> None:
        """Stops at the first run that does not pass."""
        while result.passed and result.passes < passes:
            if not result.change.only_observes:
                result.row.shows = _TOO_FEW  # in case the next run is the last
            self._record(result, self._bench.run(result.change))
        if result.passed:
            result.row.shows = result.change.if_passes

    def _record(self, result: Result, latest: Result) -> None:
        change, row = result.change, result.row
        result.ending, result.case, result.notes = latest.ending, latest.case, latest.notes
        result.folder, result.output = latest.folder, latest.output
        row.change, row.outcome = change.words, latest.description
        if latest.passed:
            result.passes += 1
            if result.passes > 1:
                row.outcome += f", {result.passes} of {result.passes} runs"
            return
        row.shows = _SHOWS_NOTHING.get(latest.ending, change.if_same)
        if result.passes:
            row.outcome += f", after {counted(result.passes, 'run')} that passed"
        if latest.same:
            self._failures_despite_changes += 1
            row.rules_out = change.rules_out

    def _describe_unchanged_runs(self) -> None:
        row, failures, runs = self._again, self._unchanged[RunEnding.SAME], self._unchanged.total()
        if not row.outcome:
            self.crash.experiments.insert(0, row)
        row.outcome = f"fails in {failures} of {runs} runs"
        if others := runs - failures - self._unchanged[RunEnding.PASSED]:
            row.outcome += f", and in {others} more in another way"
        row.shows = "It is flaky: it does not fail every time." if self.is_flaky else "It came back every time."
        if failures == 1:
            row.shows = "It came only once: it is flaky, or that run changed what it depends on."
        if len(self._bench.known) > 1:
            row.shows += f" It had {len(self._bench.known)} signatures, as is typical of corrupt memory or a race."
