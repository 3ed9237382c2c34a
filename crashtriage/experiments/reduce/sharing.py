"""What may leave the building: a copy with made-up constants, and a script that rebuilds it and crashes."""

from dataclasses import dataclass, replace
from pathlib import Path

from crashtriage.experiments.reduce.formats import LOOKS_VALUES_UP, Constant, Format
from crashtriage.experiments.reduce.graph import Cut, Kept
from crashtriage.experiments.reduce.outputs import publish, shareable_path
from crashtriage.experiments.reduce.request import Reduced, Request, Tell
from crashtriage.experiments.reduce.runner import Runner
from crashtriage.experiments.reduce.search import Answer, Search
from crashtriage.experiments.trials import Ending
from crashtriage.model.case import Case
from crashtriage.privacy.names import anonymised
from crashtriage.privacy.secrets import scrub

_LONGEST_SCRIPT = 24_000  # characters; the rest of the issue text needs room too
_START = """\
import os
import tempfile

path = os.path.join(tempfile.mkdtemp(), {name!r})

"""
_RUN_COMMAND = """\
command = {command!r}
command = [os.path.expanduser(word).replace("{{}}", path) for word in command]
os.execvp(command[0], command)
"""


@dataclass
class _Copy:
    path: Path
    source: str


class Sharing:
    def __init__(self, request: Request, model: Format, cut: Cut, runner: Runner, tell: Tell) -> None:
        self._request, self._model, self._cut, self._runner, self._tell = request, model, cut, runner, tell
        self._destination = shareable_path(request.output)
        constants = model.constants(cut)
        self._structure = [constant for constant in constants if constant.is_structure]
        # Crashes mostly hang on a few integers, and those give the least away.
        self._private = sorted(
            (constant for constant in constants if not constant.is_structure),
            key=lambda constant: (constant.is_float, constant.size),
        )
        self._answers: dict[Kept, Answer] = {}
        self._crashing: dict[Kept, _Copy] = {}

    def add_to(self, reduced: Reduced) -> None:
        needed = Search(self._test, self._request.jobs).fewest_items(list(range(len(self._private))))
        if self._test([needed]) != [Answer.CRASHES]:
            self._tell(f"no copy is safe to share: only {self._request.output} crashes, and it has the real weights.")
            return
        copy, real = self._crashing[needed], [self._private[index] for index in sorted(needed)]
        publish(copy.path, self._destination)
        reduced.shareable = self._destination
        reduced.real_constants = [constant.name for constant in real]
        self._tell(self._advice(real))
        if LOOKS_VALUES_UP in copy.source or len(copy.source) > _LONGEST_SCRIPT:
            self._tell(f"the model is too large to spell out in a script, so attach {self._destination} instead.")
            return
        reduced.script = self._script(copy.source, reduced)
        if reduced.script is None:
            self._tell("no standalone script gave the same crash, so the issue text has none.")

    def _test(self, choices: list[Kept]) -> list[Answer]:
        copies: dict[Kept, _Copy] = {}
        for choice in [choice for choice in choices if choice not in self._answers]:
            self._answers[choice] = Answer.PASSES
            real = [constant.name for constant in self._structure] + [self._private[index].name for index in choice]
            path = self._runner.new_path(self._destination.name)
            if source := self._model.write_shareable(self._cut, real, path):
                copies[choice] = _Copy(path, source)
        trials = self._runner.run([copy.path for copy in copies.values()])
        for (choice, copy), trial in zip(copies.items(), trials, strict=True):
            self._tell(f"with {len(choice)} of {len(self._private)} constants real: {trial.description}")
            if trial.ending is Ending.SAME:
                self._answers[choice], self._crashing[choice] = Answer.CRASHES, copy
        return [self._answers[choice] for choice in choices]

    def _advice(self, real: list[Constant]) -> str:
        shapes = f" It keeps these shapes and axes: {_names(self._structure)}." if self._structure else ""
        if not real:
            return f"{self._destination} has made-up weights and the same crash: share that one.{shapes}"
        return (
            f"{self._destination} has the same crash, which needs the real values of {_names(real)}. "
            f"Its other weights are made up. Share it and the issue text only if those values may be seen.{shapes}"
        )

    def _script(self, source: str, reduced: Reduced) -> str | None:
        """If it can, the script does without the user's command, which a maintainer may not have."""
        start = _START.format(name=f"small{self._request.model.suffix}") + source
        attempts = [(self._model.python, ending) for ending in self._model.endings(reduced.signed.crash)]
        attempts.append((self._model.script_python, _RUN_COMMAND.format(command=self._shown_command(reduced))))
        for python, ending in attempts:
            script = f"{start}\n{ending}"
            trial = self._runner.run_script(python, script)
            self._tell(f"a standalone script: {trial.description}")
            if trial.ending is Ending.SAME:
                return script
        return None

    def _shown_command(self, reduced: Reduced) -> list[str]:
        """Without secrets or names, like the rest of the issue text."""
        crash = replace(reduced.signed.crash, command=self._request.command)
        return anonymised(Case(scrub(crash), reduced.signed.verdict)).crash.command


def _names(constants: list[Constant]) -> str:
    return ", ".join(constant.name for constant in constants)
