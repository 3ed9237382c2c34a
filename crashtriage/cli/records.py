"""`list`, `show`, `mark` and `remove`."""

import re
import sys
import time
from datetime import datetime, timezone

import click

from crashtriage.cli.shared import as_json_option, print_json, rows_of, say, say_all
from crashtriage.common.clock import timestamp
from crashtriage.common.errors import UserError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_WHEN = "a date or time (UTC unless it says), or an age such as 90m, 12h, 7d"


def _moment(text: str) -> str:
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", text):
            return timestamp(max(time.time() - float(age[1]) * _SECONDS[age[2]], 0))
        moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
        return timestamp(moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp())
    except (ValueError, OverflowError) as error:
        raise UserError(f"{text!r} is no time. Give {_WHEN}.") from error


@click.command("list")
@as_json_option
@click.option("--component", metavar="NAME", help="Only this component, such as myelin.")
@click.option("--since", metavar="WHEN", help=f"Only crashes from then on: {_WHEN}.")
@click.option("--until", metavar="WHEN", help="Only crashes before then.")
def list_crashes(as_json: bool, component: str | None, since: str | None, until: str | None) -> None:
    """List the bugs in the store, the latest first."""
    from crashtriage.model.case import COMPONENTS
    from crashtriage.report.screen import Screen
    from crashtriage.report.table import row_as_json, table_lines
    from crashtriage.store.store import Store

    if component and component not in COMPONENTS:
        raise UserError(f"there is no component {component!r}. Use one of: {', '.join(COMPONENTS)}.")
    store = Store()
    groups = store.groups()
    if component or since or until:
        start, end = _moment(since) if since else "", _moment(until) if until else "~"
        for group in groups:
            group.crashes = [
                crash for crash in group.crashes if start <= crash.time < end and component in (None, crash.component)
            ]
    rows = sorted(
        rows_of(store, (group for group in groups if group.crashes)),
        key=lambda row: row.history.last_seen or "",
        reverse=True,
    )
    say_all(store.problems)
    if as_json:
        print_json(map(row_as_json, rows))
    elif rows:
        screen = Screen(sys.stdout)
        screen.show(table_lines(rows, screen.width))
    else:
        say(
            "no crashes match."
            if groups
            else "no crashes yet. Try: crashtriage run -- CMD, or crashtriage analyze FILE"
        )


@click.command()
@as_json_option
@click.option("--explain", is_flag=True, help="Say why each frame counted or not.")
@click.argument("crash_id", required=False, metavar="[ID]")
def show(crash_id: str | None, as_json: bool, explain: bool) -> None:
    """Show one crash, with related ones.

    ID is the start of a crash or signature id. The default is the latest crash.
    """
    from crashtriage.store import cases
    from crashtriage.store.store import Store

    store = Store()
    lookup = cases.Cases(store)
    case = lookup.first_readable(store.find(crash_id))
    say_all(store.problems + lookup.problems)
    if as_json:
        print_json([cases.as_json(case, explain)])
        return
    from crashtriage.report.screen import Screen
    from crashtriage.report.terminal import case_view, explanation

    screen = Screen(sys.stdout)
    screen.show(case_view(case, screen) + (explanation(case) if explain else []))


@click.command()
@click.option("--issue", metavar="URL", help="Where it is reported.")
@click.option("--fixed/--not-fixed", default=None, help="A fixed crash is flagged if it returns.")
@click.option("--same-as", metavar="ID", help="Count the two signatures as one bug in this store.")
@click.option("--apart", is_flag=True, help="Undo --same-as.")
@click.argument("crash_id", metavar="ID")
def mark(crash_id: str, issue: str | None, fixed: bool | None, same_as: str | None, apart: bool) -> None:
    """Record what your team knows about a signature."""
    from crashtriage.privacy.secrets import scrub_text
    from crashtriage.store.store import Store

    if issue is None and fixed is None and not same_as and not apart:
        raise UserError("say what to mark: --issue URL, --fixed, --not-fixed, --same-as ID or --apart.")
    store = Store()
    crash = store.find(crash_id)[0]
    if same_as:
        store.mark("same", [crash, store.find(same_as)[0]])
    if apart:
        store.mark("apart", [crash])
    if issue is not None:
        store.mark("issue", [crash], scrub_text(issue))
    if fixed is not None:
        store.mark("fixed" if fixed else "open", [crash])
    say(f"marked {crash.key}.")


@click.command()
@click.argument("crash_ids", nargs=-1, required=True, metavar="ID...")
def remove(crash_ids: tuple[str, ...]) -> None:
    """Delete a crash, or all the crashes of a signature."""
    from crashtriage.report.markup import counted
    from crashtriage.store.store import Store

    store = Store()
    crashes = list({crash.id: crash for prefix in crash_ids for crash in store.find(prefix)}.values())
    store.remove(crashes)
    say(f"removed {counted(len(crashes), 'record')}.")
