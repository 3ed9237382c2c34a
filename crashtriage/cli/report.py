"""`report`."""

import sys

import click

from crashtriage.cli.shared import rows_of, say_all, template_option

_MOST_IN_DIGEST = 200


@click.command()
@template_option
@click.option("--all", "everything", is_flag=True, help="A digest of the whole store, as for a CI job summary.")
@click.argument("crash_id", required=False, metavar="[ID]")
def report(crash_id: str | None, template: str | None, everything: bool) -> None:
    """Print issue text, as markdown.

    ID is the start of a crash or signature id. The default is the latest crash. Nothing is posted.
    """
    from crashtriage.report.markdown import digest, issue_text
    from crashtriage.store.cases import Cases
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
