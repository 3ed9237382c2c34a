"""One reduction, from the first run to the files that it leaves."""

import hashlib
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnx

from crashtriage.common.errors import UserError
from crashtriage.experiments.reduce import model_files
from crashtriage.experiments.reduce.graphs import size
from crashtriage.experiments.reduce.search import Search
from crashtriage.experiments.reduce.surgery import inferred
from crashtriage.experiments.trials import Ending, Trial, run_trial
from crashtriage.privacy.strings import map_strings
from crashtriage.process.capture.environment import model_files as hashed_model_files
from crashtriage.process.launch.options import Launch
from crashtriage.store.records import SignedCrash

_FIRST_RUNS = 3
_FIRST_TIMEOUT, _SHORTEST_TIMEOUT, _TIMEOUT_FACTOR = 3600.0, 20.0, 5


class Reduction:
    def __init__(
        self,
        model: Path,
        output: Path,
        command: list[str],
        timeout: float | None,
        repeat: int,
        tell: Callable[[str], None],
    ) -> None:
        if not any("{}" in word for word in command):
            raise UserError("the command has no {} for the model's path. For example: -- trtexec --onnx={}")
        if output.exists() and output.samefile(model):
            raise UserError(f"--output {output} is the input. Choose another file.")
        output.parent.mkdir(parents=True, exist_ok=True)
        self._model, self._output, self._command = model, output, command
        self._timeout, self._repeat, self._tell = timeout, repeat, tell
        self._trials = 0
        self._tried: set[bytes] = set()
        self._wanted: set[str] = set()

    def run(self) -> tuple[SignedCrash, list[str]]:
        """The small model's crash, and its graph as text."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with tempfile.TemporaryDirectory(prefix="crashtriage-") as folder:
            self._workspace = Path(folder)
            self._candidate = self._workspace / "candidate.onnx"
            original = model_files.load(self._model, self._workspace)
            if model_files.saved_weights(self._output).resolve() in {
                (self._model.parent / name).resolve() for name in model_files.data_files(original)
            }:
                raise UserError(f"--output {self._output} would overwrite the input's weights. Choose another name.")
            self._strict = self._checked(original, strict=True) is not None
            self._filed = self._first_runs()
            search = Search(inferred(original, strict=False) or original, self._test)
            try:
                search.run({layer.name for group in self._filed.crash.activity.layer_groups for layer in group})
            finally:
                model_files.save(search.best, self._output, self._workspace)
                self._tell(
                    f"{self._output} has {size(search.best)} of {size(original)} nodes, after {self._trials} trials."
                )
            filed = self._filed
            self._offer_random_weights(search.best)
        return self._as_run_on_output(filed), model_files.graph_lines(search.best.graph)

    def _trial(self, path: Path, timeout: float | None) -> Trial:
        self._trials += 1
        return run_trial(
            Launch([word.replace("{}", str(path)) for word in self._command], timeout, trial=True), self._wanted
        )

    def _first_runs(self) -> SignedCrash:
        runs, crashes, slowest = max(_FIRST_RUNS, self._repeat), [], 0.0
        for _ in range(runs):
            started = time.monotonic()
            trial = self._trial(self._model, self._timeout or _FIRST_TIMEOUT)
            slowest = max(slowest, time.monotonic() - started)
            if trial.filed and trial.filed.verdict.signature.id and (trial.ending is Ending.SAME or not self._wanted):
                self._wanted = {trial.filed.verdict.signature.id}
                crashes.append(trial.filed)
        if not crashes:
            how = (
                "the command succeeds"
                if trial.ending is Ending.SUCCESS
                else f"it ends in {trial.description.removeprefix('a different ')}"
            )
            raise UserError(
                f"{self._model} does not crash in a way that can be recognised: {how}. "
                f"See what happens with `crashtriage run`."
            )
        signature = crashes[0].verdict.signature
        if len(crashes) < runs and self._repeat == 1:
            raise UserError(
                f"{self._model} crashes only sometimes: {len(crashes)} of {runs} runs. "
                f"Add --repeat 5 to try each cut five times."
            )
        self._tell(f"{signature.id}, {signature.title}, in {len(crashes)} of {runs} runs.")
        self._timeout = self._timeout or max(_TIMEOUT_FACTOR * slowest, _SHORTEST_TIMEOUT)
        return crashes[0]

    def _checked(self, model: onnx.ModelProto, strict: bool) -> onnx.ModelProto | None:
        """Also leaves it where the command will look. Models with plugins fail onnx's checks even uncut."""
        typed = inferred(model, strict)
        if typed is None:
            return None
        self._candidate.write_bytes(typed.SerializeToString())
        try:
            if strict:
                onnx.checker.check_model(self._candidate)
        except onnx.checker.ValidationError:
            return None
        return typed

    def _test(self, candidate: onnx.ModelProto) -> onnx.ModelProto | None:
        wiring = hashlib.sha256("\n".join(model_files.graph_lines(candidate.graph)).encode()).digest()
        if wiring in self._tried:
            return None
        self._tried.add(wiring)
        return self._reproduces(candidate)

    def _reproduces(self, candidate: onnx.ModelProto) -> onnx.ModelProto | None:
        typed = self._checked(candidate, self._strict)
        for _ in range(self._repeat if typed else 0):
            trial = self._trial(self._candidate, self._timeout)
            self._tell(f"trial {self._trials}, {size(candidate)} nodes: {trial.description}")
            if trial.ending is Ending.SAME and trial.filed:
                self._filed = trial.filed
                return typed
        return None

    def _offer_random_weights(self, best: onnx.ModelProto) -> None:
        shareable = model_files.with_random_weights(best)
        if shareable and self._reproduces(shareable):
            path = self._output.with_suffix(f".random{self._output.suffix}")
            if not (path.exists() and path.samefile(self._model)):
                model_files.save(shareable, path, self._workspace)
                self._tell(f"{path} has random weights and the same crash: share that one.")
        elif shareable:
            self._tell(f"the crash needs the real weights, so {self._output} has them.")

    def _as_run_on_output(self, filed: SignedCrash) -> SignedCrash:
        filed.crash = map_strings(filed.crash, lambda _, text: text.replace(str(self._candidate), str(self._output)))
        filed.crash.environment.model_files = hashed_model_files(["", str(self._output)], ".", time.time())
        return filed
