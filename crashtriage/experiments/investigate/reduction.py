"""A reduction as one experiment. Its files are kept, since the user will want to attach them."""

import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_cache_path

from crashtriage.common.errors import UserError
from crashtriage.common.markup import code, counted
from crashtriage.common.printable import one_line
from crashtriage.experiments.investigate.bench import Bench, OutOfTime
from crashtriage.experiments.reduce.session import Reduced, Request, Stop, reduce_model
from crashtriage.model.crash import Crash, Experiment, Node
from crashtriage.rules.experiments import Reduction

_MOST_LISTED = 5


def reduce_for(
    crash: Crash, bench: Bench, model: Path, command: list[str], beside: Sequence[Path], repeat: int
) -> Reduction | None:
    """Adds a row to the crash's experiments."""
    folder = user_cache_path("crashtriage") / "reduced" / crash.id[:8]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    copies = {str(path): str(shutil.copy(path, folder)) for path in beside}
    command = [copies.get(word, word) for word in command]
    request = Request(model, folder / f"small{model.suffix}", command, bench.time_limit, repeat, share=True)
    request.deadline, request.known = bench.deadline, bench.first_signed
    row = Experiment("the model, cut down node by node", "stopped early", "Nothing.")
    crash.experiments.append(row)
    try:
        reduced = reduce_model(request, _tell)
    except UserError as error:
        row.outcome = f"could not be done: {code(error)}"
        return None
    finally:
        if not request.output.exists():
            shutil.rmtree(folder)
    size = f"{len(reduced.operators)} of {counted(reduced.original_size, 'node')}"
    if not reduced.confirmed:
        row.outcome = f"{size} are left, in {code(request.output)}, but that was not confirmed"
        if reduced.stopped or time.monotonic() >= bench.deadline:
            raise KeyboardInterrupt if reduced.stopped is Stop.INTERRUPTED else OutOfTime
        return None
    bench.is_interrupted = reduced.stopped is Stop.INTERRUPTED
    row.outcome = f"the same failure with {size}, after {counted(reduced.search_trials, 'trial')}"
    row.shows = f"It needs only {', '.join(code(operator.name) for operator in reduced.operators[:_MOST_LISTED])}"
    row.shows += "." if len(reduced.operators) <= _MOST_LISTED else " and others."
    nodes = [Node(operator.kind, name=operator.name, source=operator.line) for operator in reduced.operators]
    return Reduction(nodes, reduced.original_size, [_where_it_is(reduced, request.output)])


def _tell(line: str) -> None:
    print(f"crashtriage:   {one_line(line)}", file=sys.stderr, flush=True)


def _where_it_is(reduced: Reduced, output: Path) -> str:
    if reduced.shareable is None:
        return f"The small model is {code(output)}. It holds your real weights."
    shared = reduced.shareable
    if reduced.script:
        shared = output.with_name("reproduce.py")
        shared.write_text(reduced.script, encoding="utf-8")
    if reduced.real_constants:
        real = code(", ".join(reduced.real_constants))
        return f"{code(shared)} was run and fails in the same way. Its weights are made up, except for {real}."
    return f"{code(shared)} was run and fails in the same way. Its weights are made up."
