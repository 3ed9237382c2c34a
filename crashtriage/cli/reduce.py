"""`reduce`."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from crashtriage.cli.shared import Command, Template, Verbose, above_zero, say
from crashtriage.common.errors import UserError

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
    template: Template = None,
    verbose: Verbose = False,
) -> None:
    """Shrink an ONNX model while the same crash comes back.

    In CMD, {} stands for the model's path. Prints issue text for the small model.
    """
    if find_spec("onnx") is None:
        raise UserError(
            "reduce needs the `reduce` extra. Install it with: pip install '.[reduce]' in a clone, or: pip install onnx"
        )
    from crashtriage.experiments.reduce.session import Reduction
    from crashtriage.pipeline import Cases
    from crashtriage.report.markdown import issue_text
    from crashtriage.store.store import Store

    signed, graph = Reduction(model, output, command, timeout, repeat, say).run()
    case = Cases(Store()).of(signed, with_related=False)
    sys.stdout.buffer.write(issue_text(case, template, graph).encode())
