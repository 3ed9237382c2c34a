"""`check` and `reduce`."""

import re
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from crashtriage.cli.shared import Command, Template, Timeout, say
from crashtriage.errors import UserError

app = typer.Typer()
_ABORT_BISECT = 128


@app.command()
def check(
    signature: Annotated[
        str, typer.Argument(help="A whole signature id, or the start of a stored crash's or signature's.")
    ],
    command: Command,
    repeat: Annotated[int, typer.Option(min=1, metavar="N", help="Run this often, to measure a flaky crash.")] = 1,
    timeout: Timeout = None,
) -> None:
    """Is it the same crash? Exits 1 if so, 0 on success and 125 on another failure, as `git bisect run` wants."""
    from crashtriage.launch.options import Launch
    from crashtriage.reduce.trials import Ending, run_trial

    try:
        wanted = _signatures(signature)
    except UserError as error:
        say(str(error))
        raise typer.Exit(_ABORT_BISECT) from error
    trials = [run_trial(Launch(command, timeout), wanted) for _ in range(repeat)]
    endings = Counter(trial.ending for trial in trials)
    for description, count in Counter(trial.description for trial in trials).most_common():
        say(description + f" in {count} of {repeat} runs" * (repeat > 1))
    if repeat > 1 and not endings[Ending.SAME]:
        say(f"the same crash in 0 of {repeat} runs")
    raise typer.Exit(
        next(ending for ending in (Ending.SAME, Ending.DIFFERENT, Ending.SUCCESS) if endings[ending]).value
    )


def _signatures(prefix: str) -> set[str]:
    from crashtriage.store.store import Store

    store = Store()
    signature = prefix if re.fullmatch(r"ct\d+-[0-9a-f]{12}", prefix) else store.find(prefix)[0].signature
    if signature is None:
        raise UserError(f"crash {prefix} has no signature to compare with. Get one with: crashtriage run -- CMD")
    return set(store.marks.family(signature))


@app.command()
def reduce(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The ONNX model that crashes. It is never changed.")],
    command: Annotated[
        list[str], typer.Argument(metavar="-- CMD... {}", help="The compile, with {} for the model's path.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Where the small model goes.")],
    timeout: Annotated[
        float | None, typer.Option(min=0.001, metavar="S", help="For each trial. Default: five times the first run.")
    ] = None,
    repeat: Annotated[int, typer.Option(min=1, metavar="N", help="Tries for each candidate, for a flaky crash.")] = 1,
    template: Template = None,
) -> None:
    """Shrink an ONNX model for as long as the same crash comes back, and print issue text for it."""
    if find_spec("onnx") is None:
        raise UserError(
            "reduce needs the `reduce` extra. Install it with: pip install '.[reduce]' in a clone, or: pip install onnx"
        )
    from crashtriage.reduce.session import Reduction
    from crashtriage.report.markdown import issue_text
    from crashtriage.store.cases import Cases
    from crashtriage.store.store import Store

    filed, graph = Reduction(model, output, command, timeout, repeat, say).run()
    case = Cases(Store()).of(filed.crash, filed.verdict, with_related=False)
    sys.stdout.buffer.write(issue_text(case, template, graph).encode())
