"""`list`, `show`, `mark` and `remove`."""

import sys
from typing import Annotated

import typer

from crashtriage.cli.shared import AsJson, CrashId, Verbose, print_json, say, say_all
from crashtriage.cli.times import WHEN, moment
from crashtriage.common.errors import UserError


def list_crashes(
    as_json: AsJson = False,
    component: Annotated[str | None, typer.Option(metavar="NAME", help="Only this component, such as myelin.")] = None,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help=f"Only crashes from then on: {WHEN}.")] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Only crashes before then.")] = None,
) -> None:
    """List the bugs in the store, the latest first."""
    from crashtriage.report.screen import Screen
    from crashtriage.report.table import row_as_json, rows_of, table_lines
    from crashtriage.store.store import Store

    if component:
        _check_component(component)
    store = Store()
    groups = store.groups()
    if component or since or until:
        start, end = moment(since) if since else "", moment(until) if until else "~"
        for group in groups:
            group.crashes = [
                crash for crash in group.crashes if start <= crash.time < end and component in (None, crash.component)
            ]
    matching = [group for group in groups if group.crashes]
    rows = rows_of(store, matching)
    say_all(store.problems)
    if as_json:
        print_json(map(row_as_json, rows))
    elif matching:
        screen = Screen(sys.stdout)
        screen.show(table_lines(rows, screen.width))
    else:
        say(
            "no crashes match."
            if groups
            else "no crashes yet. Try: crashtriage run -- CMD, or crashtriage analyze FILE"
        )


def _check_component(component: str) -> None:
    from crashtriage.rules.runtime import component_names

    if component not in component_names():
        raise UserError(f"there is no component {component!r}. Use one of: {', '.join(component_names())}.")


def show(
    crash_id: CrashId = None,
    as_json: AsJson = False,
    explain: Annotated[bool, typer.Option("--explain", help="Say why each frame counted or not.")] = False,
    verbose: Verbose = False,
) -> None:
    """Show one crash, with related ones."""
    from crashtriage.pipeline import Cases
    from crashtriage.store.store import Store

    store = Store()
    cases = Cases(store)
    case = cases.first_readable(store.find(crash_id))
    say_all(store.problems + cases.problems)
    if as_json:
        from crashtriage.report import record

        print_json([record.as_json(case, explain)])
        return
    from crashtriage.report.screen import Screen
    from crashtriage.report.terminal import case_view, explanation

    screen = Screen(sys.stdout)
    screen.show(case_view(case, screen) + (explanation(case) if explain else []))


def mark(
    crash_id: Annotated[str, typer.Argument(metavar="ID", help="The start of a crash or signature id.")],
    issue: Annotated[str | None, typer.Option(metavar="URL", help="Where it is reported.")] = None,
    fixed: Annotated[
        bool | None, typer.Option("--fixed/--not-fixed", help="A fixed crash is flagged if it returns.")
    ] = None,
    same_as: Annotated[
        str | None, typer.Option(metavar="ID", help="Count the two signatures as one bug in this store.")
    ] = None,
    apart: Annotated[bool, typer.Option("--apart", help="Undo --same-as.")] = False,
) -> None:
    """Record what your team knows about a signature."""
    from crashtriage.privacy.secrets import scrub_text
    from crashtriage.store.store import Store

    if issue is None and fixed is None and not same_as and not apart:
        raise UserError("say what to mark: --issue URL, --fixed, --not-fixed, --same-as ID or --apart.")
    store = Store()
    # An id of earlier rules may stand for several of today's.
    crashes = list({crash.key: crash for crash in store.find(crash_id)}.values())
    if same_as:
        store.mark("same", [*crashes, store.find(same_as)[0]])
    if apart:
        store.mark("apart", crashes)
    if issue is not None:
        store.mark("issue", crashes, scrub_text(issue))
    if fixed is not None:
        store.mark("fixed" if fixed else "open", crashes)
    say(f"marked {', '.join(crash.key for crash in crashes)}.")


def remove(
    crash_ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The starts of crash or signature ids.")],
) -> None:
    """Delete a crash, or all the crashes of a signature."""
    from crashtriage.common.markup import counted
    from crashtriage.store.removal import remove_crashes
    from crashtriage.store.store import Store

    removed = remove_crashes(Store(), crash_ids)
    say(f"removed {counted(removed, 'record')}.")
