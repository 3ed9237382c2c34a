"""`reduce`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crashtriage.cli.shared import Command, Template, Verbose, above_zero, say
from crashtriage.common.errors import UserError

if TYPE_CHECKING:
    from crashtriage.experiments.reduce.session import Reduced

_INTERRUPTED = 130
Timeout = Annotated[
    float | None,
    typer.Option(metavar="S", callback=above_zero, help="For each trial. Default: five times the first run."),
]


def reduce(
    model: Annotated[Path, typer.Argument(metavar="MODEL", dir_okay=False, readable=False)],
    command: Command,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", dir_okay=False, readable=False, help="Where the small model goes."
        ),
    ],
    timeout: Timeout = None,
    repeat: Annotated[int, typer.Option(min=1, metavar="N", help="Tries for each candidate, for a flaky crash.")] = 1,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Run this many trials at once.")] = 1,
    python: Annotated[
        str | None, typer.Option(metavar="FILE", help="The Python with your torch, if CMD does not show it.")
    ] = None,
    template: Template = None,
    verbose: Verbose = False,
) -> None:
    """Shrink an ONNX, .pt2 or TorchScript model while the same crash comes back.

    In CMD, {} stands for the path of a copy of the model. Prints issue text for the small model.
    """
    from crashtriage.experiments.reduce.session import Request, reduce_model
    from crashtriage.report.markdown import check_template

    check_template(template)
    reduced = reduce_model(Request(model, output, command, timeout, repeat, jobs, python, share=True), say)
    if reduced.stopped:
        raise typer.Exit(_INTERRUPTED)
    if not reduced.confirmed:
        raise UserError(
            f"{output} did not give the same crash when it was run once more, so it is no reproducer. "
            "If the crash is flaky, add --repeat 5. Otherwise check that one run does not change the next."
        )
    sys.stdout.buffer.write(_issue_text(reduced, template).encode())


def _issue_text(reduced: "Reduced", template: str | None) -> str:
    from crashtriage.pipeline import Cases
    from crashtriage.report.markdown import SmallModel, issue_text
    from crashtriage.store.store import Store

    case = Cases(Store()).of(reduced.signed, with_related=False)
    small_model = SmallModel(reduced.listing, reduced.script, reduced.real_constants)
    try:
        return issue_text(case, template, small_model)
    except UserError as error:
        say(f"{error} The usual template is used instead, so that the trials are not lost.")
        return issue_text(case, None, small_model)
