"""`attach`."""

import sys
from typing import Annotated

import typer

from crashtriage.cli.shared import AsJson, Verbose, above_zero, print_json, say_all

Pid = Annotated[int, typer.Argument(metavar="PID", min=1, help="The process. Its descendants are examined too.")]
Seconds = Annotated[
    float | None,
    typer.Option("--watch", metavar="S", callback=above_zero, help="Watch for progress this long. Default: 3 seconds."),
]


def attach(pid: Pid, as_json: AsJson = False, seconds: Seconds = None, verbose: Verbose = False) -> None:
    """Say where a running process stands, and why it hangs. It is left running."""
    from crashtriage.pipeline import Cases, sign_and_store
    from crashtriage.process.hangs.attaching import WATCH_SECONDS, attach_to
    from crashtriage.report import record, terminal
    from crashtriage.report.screen import Screen
    from crashtriage.store.store import Store

    signed = sign_and_store(Store(), attach_to(pid, seconds or WATCH_SECONDS))
    cases = Cases(Store())
    case = cases.of(signed)
    if as_json:
        print_json([record.as_json(case)])
    else:
        screen = Screen(sys.stdout)
        screen.show(terminal.case_view(case, screen))
    say_all(filter(None, [signed.failure, *cases.problems]))
