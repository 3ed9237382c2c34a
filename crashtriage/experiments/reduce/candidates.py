"""Answer the search: build each smaller model, run the command on it, and remember the best."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

from crashtriage.common.errors import UserError
from crashtriage.experiments.reduce.formats import Format
from crashtriage.experiments.reduce.graph import Cut, Feed, Graph, Kept
from crashtriage.experiments.reduce.request import Tell
from crashtriage.experiments.reduce.runner import Runner
from crashtriage.experiments.reduce.search import Answer
from crashtriage.experiments.trials import Ending, Trial
from crashtriage.store.records import SignedCrash

_log = logging.getLogger(__name__)
_MOST_FRUITLESS = 24  # cuts in a row; a bisection of the largest models takes fewer


@dataclass
class Crashing:
    cut: Cut
    signed: SignedCrash
    path: Path | None = None  # None while this is the original


class Candidates:
    def __init__(self, model: Format, graph: Graph, runner: Runner, first: SignedCrash, name: str, tell: Tell) -> None:
        self._model, self._graph, self._runner, self._name, self._tell = model, graph, runner, name, tell
        self._feeds = list(model.feeds)
        self.best = Crashing(Cut(list(range(len(graph.operators))), self._feeds[0]), first)
        self._endings: dict[int, Ending | None] = {hash(self.best.cut.key()): Ending.SAME}  # None: not valid
        self._has_succeeded = self._rebuilding_works = False

    def test(self, wanted: list[Kept]) -> list[Answer]:
        endings: dict[Kept, set[Ending | None]] = {kept: set() for kept in wanted}
        undecided = [kept for kept in endings if kept]
        for feed in list(self._feeds):
            if feed not in self._feeds:
                continue
            cuts = [self._graph.cut(kept, feed) for kept in undecided]
            self._try(cuts)
            for kept, cut in zip(list(undecided), cuts, strict=True):
                ending = self._endings[hash(cut.key())]
                endings[kept].add(ending)
                # A compiler folds stored values away, so success with those settles nothing.
                if ending is Ending.SAME or (ending is Ending.SUCCESS and feed is not Feed.STORED):
                    undecided.remove(kept)
        self._check_that_rebuilding_works()
        return [self._answer(endings[kept]) for kept in wanted]

    def _check_that_rebuilding_works(self) -> None:
        """Or else the search would spend a trial on every operator, to find that none can go."""
        if self._rebuilding_works or len(self._endings) < _MOST_FRUITLESS:
            return
        self._rebuilding_works = True
        path = self._runner.new_path(self._name)
        if not self._model.write(self.best.cut, path) or self._runner.run([path])[0].ending is not Ending.SAME:
            raise UserError(
                "the crash is gone once the model is saved again, even with all its nodes, so it cannot be cut. "
                "Report the original file."
            )

    def _answer(self, endings: set[Ending | None]) -> Answer:
        if Ending.SAME in endings:
            return Answer.CRASHES
        if Ending.SUCCESS in endings:
            return Answer.PASSES
        if Ending.DIFFERENT in endings:
            # Some commands fail on every smaller model, once they are past the place of the crash.
            return Answer.UNCLEAR if self._has_succeeded else Answer.PASSES
        return Answer.INVALID

    def _try(self, cuts: list[Cut]) -> None:
        written: dict[Path, Cut] = {}
        for cut in cuts:
            if hash(cut.key()) in self._endings:
                continue
            self._runner.time_left()
            self._endings[hash(cut.key())] = None
            path = self._runner.new_path(self._name)
            if self._model.write(cut, path):
                written[path] = cut
            else:
                _log.debug("no valid model has these %d operators, with %s", len(cut.kept), cut.feed.value)
                shutil.rmtree(path.parent)
        trials = self._runner.run(list(written))
        first_number = self._runner.trials - len(trials) + 1
        for number, ((path, cut), trial) in enumerate(zip(written.items(), trials, strict=True), first_number):
            self._learn(cut, path, trial)
            self._tell(f"trial {number}, {len(cut.kept)} of {len(self._graph.operators)} nodes: {trial.description}")

    def _learn(self, cut: Cut, path: Path, trial: Trial) -> None:
        self._endings[hash(cut.key())] = trial.ending
        self._has_succeeded |= trial.ending is Ending.SUCCESS
        self._rebuilding_works |= trial.ending is Ending.SAME
        if cut.feed is Feed.NEW_INPUTS and cut.loose and trial.ending is not Ending.DIFFERENT:
            self._command_takes_new_inputs(trial.ending)
        unwanted: Path | None = path
        if trial.ending is Ending.SAME and trial.signed and len(cut.kept) < len(self.best.cut.kept):
            unwanted, self.best = self.best.path, Crashing(cut, trial.signed, path)
        if unwanted:
            shutil.rmtree(unwanted.parent)

    def _command_takes_new_inputs(self, ending: Ending) -> None:
        if ending is Ending.SAME:
            self._feeds = [Feed.NEW_INPUTS]
        else:
            self._feeds = [feed for feed in self._feeds if feed is not Feed.OLD_INPUTS]
