"""`investigate`."""

from typing import Annotated

import typer

from crashtriage.cli.run import (
    CoreFile,
    Gpu,
    JsonFile,
    Live,
    NoTrace,
    ReportFile,
    VerboseCompile,
    prepare_outputs,
    present,
)
from crashtriage.cli.shared import Command, Verbose, above_zero, say, say_all

Budget = Annotated[float, typer.Option(metavar="S", callback=above_zero, help="Stop after this many seconds in all.")]
Timeout = Annotated[
    float | None,
    typer.Option(
        metavar="S", callback=above_zero, help="For each run. Default: ten times an unchanged run, and at least 180."
    ),
]


def investigate(
    command: Command,
    budget: Budget = 3600,
    timeout: Timeout = None,
    report: ReportFile = None,
    json_file: JsonFile = None,
    live: Live = False,
    core: CoreFile = None,
    verbose_compile: VerboseCompile = False,
    gpu: Gpu = False,
    no_trace: NoTrace = False,
    verbose: Verbose = False,
) -> None:
    """Find a crash's cause by running the program several times, with one change at a time."""
    from crashtriage.experiments.investigate import session
    from crashtriage.interface import FinishedRun
    from crashtriage.process.launch.options import Launch, Outcome

    launch = Launch(command, timeout, live, trace=not no_trace, core=core)
    prepare_outputs(launch, report, json_file)
    say(
        f"the command will run several times, with no input and its output hidden, for at most {budget:g} s. "
        "Ctrl-C stops early and keeps what was found."
    )
    investigation = session.investigate(session.Plan(launch, budget, verbose_compile, gpu), say)
    if signed := investigation.signed:
        outcome = Outcome(investigation.status, [signed.crash], interrupted=False)
        finished = FinishedRun(outcome, [signed], [signed.failure] if signed.failure else [])
        present(finished, report, json_file)
        say_all(finished.problems)
    raise typer.Exit(investigation.status)
