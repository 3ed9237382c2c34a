"""One reduction, from the checks before the first run to the files that it leaves."""

import os
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

from crashtriage.common.errors import UserError
from crashtriage.common.markup import counted
from crashtriage.experiments.reduce.candidates import Candidates, Crashing
from crashtriage.experiments.reduce.evidence import check_that_the_model_matters, first_crash, suspects
from crashtriage.experiments.reduce.formats import Format
from crashtriage.experiments.reduce.outputs import check_output, publish, shareable_path, withdraw
from crashtriage.experiments.reduce.request import PLACEHOLDER, Reduced, Request, Stop, Tell
from crashtriage.experiments.reduce.runner import OutOfTime, Runner
from crashtriage.experiments.reduce.search import Search
from crashtriage.experiments.reduce.sharing import Sharing
from crashtriage.experiments.trials import Ending
from crashtriage.process.capture.environment import model_files

__all__ = ["Reduced", "Request", "Stop", "reduce_model"]

_ZIP_START = b"PK\x03\x04"  # both of PyTorch's formats are zip files


def reduce_model(request: Request, tell: Tell) -> Reduced:
    """Write the smallest model with the same crash to `request.output`.

    Ctrl-C and the deadline end it with the best so far, and `Reduced.stopped` says so. Before the search has begun
    there is no such model: Ctrl-C then raises KeyboardInterrupt, and the deadline UserError.
    """
    _check_command(request)
    with ExitStack() as cleanup:
        cleanup.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        workspace = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="crashtriage-")))
        model = cleanup.enter_context(closing(_open(request, workspace)))
        check_output(request.output, request.model, model.weight_files)
        return _Session(request, model, Runner(request, workspace), tell).run()


def _check_command(request: Request) -> None:
    if not any(PLACEHOLDER in word for word in request.command):
        raise UserError("the command has no {} for the model's path. For example: -- trtexec --onnx={}")
    for program in filter(None, (request.command[0], request.python)):
        if shutil.which(program, path=request.injected.get("PATH")) is None:
            raise UserError(f"cannot run {program}. Check the name, its permissions and PATH.")


def _open(request: Request, workspace: Path) -> Format:
    if not request.model.is_file() or not os.access(request.model, os.R_OK):
        raise UserError(f"{request.model} is not a file that can be read. Check the path.")
    with request.model.open("rb") as file:
        is_archive = file.read(len(_ZIP_START)) == _ZIP_START
    if is_archive:
        from crashtriage.experiments.reduce.torch_format.model import TorchModel

        return TorchModel(request, workspace)
    if find_spec("onnx") is None:
        raise UserError(
            "to reduce an ONNX model, crashtriage needs its `reduce` extra. Install it with: pip install onnx"
        )
    from crashtriage.experiments.reduce.onnx_format.model import OnnxModel

    return OnnxModel(request)


class _Session:
    def __init__(self, request: Request, model: Format, runner: Runner, tell: Tell) -> None:
        self._request, self._model, self._runner, self._tell = request, model, runner, tell

    def run(self) -> Reduced:
        try:
            first = first_crash(self._request, self._model, self._runner, self._tell)
            check_that_the_model_matters(self._request, self._model, self._runner, self._tell)
            graph = self._model.graph(first.crash, lambda path: self._runner.run([path]))
        except OutOfTime:
            raise UserError(f"the time ran out before {self._request.model} could be cut. Allow more.") from None
        candidates = Candidates(self._model, graph, self._runner, first, self._request.output.name, self._tell)
        reduced = Reduced(first, graph.operators, len(graph.operators))
        before = self._runner.trials
        with _noting_a_stop(reduced):
            Search(candidates.test, self._request.jobs).fewest_operators(graph, suspects(graph, first.crash))
        reduced.search_trials = self._runner.trials - before
        best = candidates.best
        reduced.signed, reduced.operators = best.signed, [graph.operators[index] for index in best.cut.kept]
        self._write(best)
        size = f"{len(reduced.operators)} of {reduced.original_size} nodes"
        self._tell(f"{self._request.output} has {size}, after {counted(reduced.search_trials, 'search trial')}.")
        if not reduced.stopped:
            with _noting_a_stop(reduced):
                self._finish(reduced, best)
        reduced.trials = self._runner.trials
        return reduced

    def _write(self, best: Crashing) -> None:
        path = best.path or self._runner.new_path(self._request.output.name)
        if best.path is None and not self._model.write(best.cut, path):
            raise UserError(f"no smaller model than {self._request.model} gave the same crash. Report it as it is.")
        publish(path, self._request.output)
        if self._request.share:
            withdraw(shareable_path(self._request.output))  # an earlier result's would pass for this one's

    def _finish(self, reduced: Reduced, best: Crashing) -> None:
        (trial,) = self._runner.run([self._request.output])
        self._tell(f"{self._request.output}, run once more: {trial.description}")
        if trial.ending is not Ending.SAME or trial.signed is None:
            return
        reduced.confirmed, reduced.signed = True, trial.signed
        reduced.signed.crash.environment.model_files = model_files(["", str(self._request.output)], ".", time.time())
        reduced.listing = self._model.listing(best.cut)
        if self._request.share:
            Sharing(self._request, self._model, best.cut, self._runner, self._tell).add_to(reduced)


@contextmanager
def _noting_a_stop(reduced: Reduced) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        reduced.stopped = Stop.INTERRUPTED
    except OutOfTime:
        reduced.stopped = Stop.DEADLINE
