"""`check` and `reduce`."""

import re
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import click

from crashtriage.cli.shared import COUNT, FILE, SECONDS, command_argument, say, template_option
from crashtriage.common.errors import UserError

_ABORT_BISECT = 128


@click.command()
@click.option("--repeat", type=COUNT, default=1, metavar="N", help="Run this often, to measure a flaky crash.")
@click.option("--timeout", type=SECONDS, metavar="S", help="For each run.")
@click.argument("signature")
@command_argument
def check(signature: str, command: tuple[str, ...], repeat: int, timeout: float | None) -> None:
    """Run a command, and tell whether it is the same crash.

    Exits 1 if so, 0 on success and 125 on another failure, as `git bisect run` wants.
    SIGNATURE is a whole signature id, or the start of a stored crash's or signature's.
    """
    from crashtriage.experiments.trials import Ending, run_trial
    from crashtriage.process.launch.options import Launch

    try:
        wanted = _signatures(signature)
    except UserError as error:
        say(str(error))
        raise click.exceptions.Exit(_ABORT_BISECT) from error
    trials = [run_trial(Launch(list(command), timeout), wanted) for _ in range(repeat)]
    endings = Counter(trial.ending for trial in trials)
    for description, count in Counter(trial.description for trial in trials).most_common():
        say(description + f" in {count} of {repeat} runs" * (repeat > 1))
    if repeat > 1 and not endings[Ending.SAME]:
        say(f"the same crash in 0 of {repeat} runs")
    raise click.exceptions.Exit(
        next(ending for ending in (Ending.SAME, Ending.DIFFERENT, Ending.SUCCESS) if endings[ending]).value
    )


def _signatures(prefix: str) -> set[str]:
    from crashtriage.store.store import Store

    store = Store()
    signature = prefix if re.fullmatch(r"ct\d+-[0-9a-f]{12}", prefix) else store.find(prefix)[0].signature
    if signature is None:
        raise UserError(f"crash {prefix} has no signature to compare with. Get one with: crashtriage run -- CMD")
    return set(store.marks.family(signature))


@click.command()
@click.option("--output", "-o", type=FILE, required=True, help="Where the small model goes.")
@click.option("--timeout", type=SECONDS, metavar="S", help="For each trial. Default: five times the first run.")
@click.option("--repeat", type=COUNT, default=1, metavar="N", help="Tries for each candidate, for a flaky crash.")
@template_option
@click.argument("model", type=FILE)
@command_argument
def reduce(
    model: Path, command: tuple[str, ...], output: Path, timeout: float | None, repeat: int, template: str | None
) -> None:
    """Shrink an ONNX model while the same crash comes back.

    In CMD, {} stands for the model's path. Prints issue text for the small model.
    """
    if find_spec("onnx") is None:
        raise UserError(
            "reduce needs the `reduce` extra. Install it with: pip install '.[reduce]' in a clone, or: pip install onnx"
        )
    from crashtriage.experiments.reduce.session import Reduction
    from crashtriage.report.markdown import issue_text
    from crashtriage.store.cases import Cases
    from crashtriage.store.store import Store

    filed, graph = Reduction(model, output, list(command), timeout, repeat, say).run()
    case = Cases(Store()).of(filed.crash, filed.verdict, with_related=False)
    sys.stdout.buffer.write(issue_text(case, template, graph).encode())
