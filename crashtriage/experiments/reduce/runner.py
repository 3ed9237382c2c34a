"""Run the user's command on models. It only ever gets a copy, in a folder of its own."""

import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from crashtriage.experiments.parallel import run_trials
from crashtriage.experiments.reduce.formats import weights_file
from crashtriage.experiments.reduce.request import PLACEHOLDER, Request
from crashtriage.experiments.trials import Ending, Trial
from crashtriage.privacy.strings import map_strings
from crashtriage.process.launch.options import Launch

_FIRST_TIMEOUT = 3600.0


class OutOfTime(Exception):
    """The request's deadline has come."""


class Runner:
    def __init__(self, request: Request, workspace: Path) -> None:
        self._request, self._workspace = request, workspace
        self.timeout = request.timeout or _FIRST_TIMEOUT
        self.wanted: set[str] = set()
        self.trials = 0

    def new_path(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self._workspace), name)

    def run_once(self, models: list[Path], weight_files: list[str] | None = None) -> list[Trial]:
        """Side by side. `weight_files` is for the original, whose weights may have any names."""
        with ExitStack() as cleanup:
            copies = []
            for model in models:
                # Under the original's name, as commands choose a loader by the suffix.
                copies.append(self.new_path(self._request.model.name))
                cleanup.callback(shutil.rmtree, copies[-1].parent, ignore_errors=True)
                _copy(model, copies[-1], weight_files)
            commands = [[word.replace(PLACEHOLDER, str(copy)) for word in self._request.command] for copy in copies]
            trials = self._launch(commands, {})
        for trial, copy in zip(trials, copies, strict=True):
            _rename(trial, str(copy), str(self._request.output))
        return trials

    def run(self, models: list[Path]) -> list[Trial]:
        """Each model is tried until it gives the crash, up to `repeat` times."""
        results: dict[Path, Trial] = {}
        undecided = models
        for _ in range(self._request.repeat):
            if undecided:
                results.update(zip(undecided, self.run_once(undecided), strict=True))
                undecided = [model for model in undecided if results[model].ending is not Ending.SAME]
        return [results[model] for model in models]

    def run_script(self, python: list[str], source: str) -> Trial:
        script = self.new_path("reproduce.py")
        script.write_text(source, encoding="utf-8")
        for _ in range(self._request.repeat):
            (trial,) = self._launch([[*python, str(script)]], {"TMPDIR": str(script.parent)})
            if trial.ending is Ending.SAME:
                break
        return trial

    def _launch(self, commands: list[list[str]], variables: dict[str, str]) -> list[Trial]:
        timeout, injected = min(self.timeout, self.time_left()), self._request.injected | variables
        self.trials += len(commands)
        trials = run_trials([Launch(line, timeout, trial=True, injected=injected) for line in commands], self.wanted)
        if not any(trial.ending is Ending.SAME for trial in trials):
            self.time_left()  # a trial that the deadline cut short shows nothing
        return trials

    def time_left(self) -> float:
        """Raises OutOfTime if there is none."""
        if self._request.deadline is None:
            return float("inf")
        left = self._request.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        return left


def _copy(model: Path, copy: Path, weight_files: list[str] | None) -> None:
    shutil.copyfile(model, copy)
    if weight_files is None:
        weight_files = [weights_file(model).name] if weights_file(model).exists() else []
    for name in weight_files:
        (copy.parent / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(model.parent / name, copy.parent / name)


def _rename(trial: Trial, old: str, new: str) -> None:
    """The record should name a file that will still exist."""
    if trial.signed:
        trial.signed.crash = map_strings(trial.signed.crash, lambda _, text: text.replace(old, new))
