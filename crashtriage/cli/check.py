"""`check`."""

import re
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from crashtriage.cli.shared import Command, Verbose, above_zero, say
from crashtriage.common.errors import UserError

if TYPE_CHECKING:
    from crashtriage.experiments.trials import Trial
    from crashtriage.store.records import Summary

_MOST_EXAMPLES = 20
_WHOLE_SIGNATURE = re.compile(r"ct\d+-[0-9a-f]{12}")

Wanted = Annotated[
    str, typer.Argument(metavar="ID", help="A whole signature id, or the start of a stored crash's or signature's.")
]


def check(
    signature: Wanted,
    command: Command,
    repeat: Annotated[int, typer.Option(min=1, metavar="N", help="Run this often, to measure a flaky crash.")] = 1,
    timeout: Annotated[float | None, typer.Option(metavar="S", callback=above_zero, help="For each run.")] = None,
    loose: Annotated[
        bool, typer.Option("--loose", help="Also accept a related crash, as another build of a stripped library gives.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Run a command, and tell whether it is the same crash.

    Exits 1 if so, 0 on success, 125 on another failure and 128 on bad input, as `git bisect run` wants.
    """
    from crashtriage.experiments.trials import Ending, run_trial
    from crashtriage.process.launch.options import Launch

    wanted = _signatures(signature)
    examples = _stored_examples(signature) if loose else []
    trials = [run_trial(Launch(command, timeout), wanted) for _ in range(repeat)]
    if loose:
        _accept_related(trials, examples)
    endings = {trial.ending for trial in trials}
    for description, count in Counter(trial.description for trial in trials).most_common():
        say(f"{description} in {count} of {repeat} runs" if repeat > 1 else description)
    if repeat > 1 and Ending.SAME not in endings:
        say(f"the same crash in 0 of {repeat} runs")
    worst = next(ending for ending in (Ending.SAME, Ending.DIFFERENT, Ending.SUCCESS) if ending in endings)
    raise typer.Exit(worst.value)


def _stored_examples(prefix: str) -> list["Summary"]:
    from crashtriage.store.store import Store

    try:
        return Store().find(prefix)[:_MOST_EXAMPLES]
    except UserError as error:
        raise UserError(f"--loose compares with a stored crash, but {error}") from error


def _accept_related(trials: list["Trial"], examples: list["Summary"]) -> None:
    from crashtriage.experiments.trials import Ending
    from crashtriage.store.builds import is_related

    for trial in trials:
        found = trial.signed.summary if trial.signed and trial.ending is Ending.DIFFERENT else None
        if found and any(is_related(found, example) for example in examples):
            trial.ending = Ending.SAME
            trial.description = f"a related crash ({found.signature or 'no signature'}, {found.title})"


def _signatures(prefix: str) -> set[str]:
    """It, what today's rules make of it, and all that the team declared to be the same bug."""
    from crashtriage.store.store import Store

    store = Store()
    if _WHOLE_SIGNATURE.fullmatch(prefix):
        ids = {prefix, *(crash.key for crash in store.formerly_signed().get(prefix, ()))}
    else:
        ids = {crash.signature for crash in store.find(prefix) if crash.signature}
    if not ids:
        raise UserError(f"crash {prefix} has no signature to compare with. Get one with: crashtriage run -- CMD")
    return {member for key in ids for member in store.marks.family(key)}
