"""`report`."""

import sys
from functools import partial
from typing import Annotated

import typer

from crashtriage.cli.shared import CrashId, Template, Verbose, say_all
from crashtriage.cli.times import WHEN, moment


def report(
    crash_id: CrashId = None,
    template: Template = None,
    everything: Annotated[
        bool, typer.Option("--all", help="A digest of the whole store, as for a CI job summary.")
    ] = False,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help=f"With --all, only crashes from then on: {WHEN}.")
    ] = None,
    verbose: Verbose = False,
) -> None:
    """Print issue text, as markdown. Nothing is posted."""
    from crashtriage.pipeline import Cases
    from crashtriage.report.markdown import digest, issue_text
    from crashtriage.store.overview import overview
    from crashtriage.store.store import Store

    store = Store()
    cases = Cases(store)
    if everything or since:
        start, new_from = moment(since) if since else "", moment(since or "1d")
        crashes = [crash for crash in store.summaries.values() if crash.time >= start]
        case_of = partial(cases.first_readable, with_related=False)
        text = digest(overview(store, crashes, case_of, is_new=lambda crash: crash.time >= new_from))
    else:
        text = issue_text(cases.first_readable(store.find(crash_id), with_related=False), template)
    say_all(store.problems + cases.problems)
    sys.stdout.buffer.write(text.encode())
