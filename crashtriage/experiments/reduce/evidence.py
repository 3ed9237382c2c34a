"""What is learned before the search: which crash it is, that it depends on the model, and which nodes it points at."""

import os
import re
import time

from crashtriage.common.errors import UserError
from crashtriage.experiments.reduce.formats import Format
from crashtriage.experiments.reduce.graph import Graph, Kept
from crashtriage.experiments.reduce.request import Request, Tell
from crashtriage.experiments.reduce.runner import Runner
from crashtriage.experiments.trials import Ending, Trial
from crashtriage.model.crash import Crash
from crashtriage.store.records import SignedCrash

_ATEN_OPERATOR = re.compile(r"aten(?:::|\.)(\w+)")  # aten::div, aten.div.Tensor_mode
_FIRST_RUNS = 3
_SHORTEST_TIMEOUT, _TIMEOUT_FACTOR = 20.0, 5


def first_crash(request: Request, model: Format, runner: Runner, tell: Tell) -> SignedCrash:
    """Also tells the runner which crash is wanted, and how long a trial may take."""
    if request.known and request.known.verdict.signature.id:
        runner.wanted = {request.known.verdict.signature.id}
        return request.known
    runs, slowest = max(_FIRST_RUNS, request.repeat), 0.0
    trials: list[Trial] = []
    while len(trials) < runs:
        started = time.monotonic()
        trials += runner.run_once([request.model] * min(request.jobs, runs - len(trials)), model.weight_files)
        slowest = max(slowest, time.monotonic() - started)
    with_ids = [trial.signed for trial in trials if trial.signed and trial.signed.verdict.signature.id]
    if not with_ids:
        raise UserError(
            f"{request.model} does not crash in a way that can be recognised: {_how_it_ends(trials[-1])}. "
            "See what happens with `crashtriage run`."
        )
    signature = with_ids[0].verdict.signature
    count = sum(signed.verdict.signature.id == signature.id for signed in with_ids)
    if count < runs and request.repeat == 1:
        raise UserError(
            f"{request.model} crashes only sometimes: {count} of {runs} runs. "
            "Add --repeat 5 to try each cut five times."
        )
    tell(f"{signature.id}, {signature.title}, in {count} of {runs} runs.")
    runner.wanted = {str(signature.id)}
    runner.timeout = request.timeout or max(_TIMEOUT_FACTOR * slowest, _SHORTEST_TIMEOUT)
    return with_ids[0]


def _how_it_ends(trial: Trial) -> str:
    if trial.ending is Ending.SUCCESS:
        return "the command succeeds"
    return f"it ends in a {trial.description.removeprefix('a different ')}"


def check_that_the_model_matters(request: Request, model: Format, runner: Runner, tell: Tell) -> None:
    """Otherwise every cut would seem to keep the crash."""
    path = runner.new_path(request.output.name)
    model.write_harmless(path)
    (trial,) = runner.run([path])
    if trial.ending is Ending.SAME:
        raise UserError(
            "the command gives the same crash on a harmless model, so the crash does not depend on the model at {}. "
            "Check that the command reads that path, and does not overwrite it."
        )
    tell(f"a harmless model, as a control: {trial.description}")


def suspects(graph: Graph, crash: Crash) -> Kept:
    """The node that the record names, or else the layers that the log does, or else the nodes of that kind."""
    node = crash.node
    layers = {layer.name for group in crash.activity.layer_groups for layer in group}
    for names in ({node.name} if node and node.name else set(), layers):
        if named := _called(graph, names):
            return named
    if node is None:
        return frozenset()
    kinds = set(map(_bare, node.kind.split(", ")))  # a generated kernel has several
    return frozenset(
        index
        for index, operator in enumerate(graph.operators)
        if _bare(operator.kind) in kinds and _may_be_at(operator.line, node.source)
    )


def _bare(kind: str) -> str:
    """`div`, for aten::div and for aten.div.Tensor_mode."""
    match = _ATEN_OPERATOR.match(kind)
    return match[1] if match else kind


def _called(graph: Graph, names: set[str]) -> Kept:
    return frozenset(
        index
        for index, operator in enumerate(graph.operators)
        if operator.name in names or not names.isdisjoint(operator.makes)
    )


def _may_be_at(line: str | None, source: str | None) -> bool:
    """`source` may have a folder and a column: /src/model.py:20:16."""
    return line is None or source is None or f"{os.path.basename(source)}:".startswith(f"{line}:")
