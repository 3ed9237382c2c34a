"""`report`."""

import sys
from typing import Annotated

import typer

from crashtriage.cli.shared import CrashId, Template, Verbose, say_all

_MOST_IN_DIGEST = 200


def report(
    crash_id: CrashId = None,
    template: Template = None,
    everything: Annotated[
        bool, typer.Option("--all", help="A digest of the whole store, as for a CI job summary.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Print issue text, as markdown. Nothing is posted."""
    from crashtriage.pipeline import Cases
    from crashtriage.report.markdown import digest, issue_text
    from crashtriage.report.table import rows_of
    from crashtriage.store.store import Store

    store = Store()
    cases = Cases(store)
    if everything:
        groups = sorted(store.groups(), key=lambda group: -len(group.crashes))
        examples = [
            cases.first_readable([group.latest, *group.crashes], with_related=False)
            for group in groups[:_MOST_IN_DIGEST]
        ]
        text = digest(rows_of(store, groups), examples)
    else:
        text = issue_text(cases.first_readable(store.find(crash_id), with_related=False), template)
    say_all(store.problems + cases.problems)
    sys.stdout.buffer.write(text.encode())
