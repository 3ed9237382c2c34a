"""What several commands have in common."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from crashtriage.common.printable import one_line

if TYPE_CHECKING:
    from crashtriage.report.table import Row
    from crashtriage.store.store import Group, Store

as_json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
command_argument = click.argument("command", nargs=-1, required=True, metavar="-- CMD...")
executable_option = click.option("--exe", "executable", metavar="FILE", help="A core's executable, if it has moved.")
sysroot_option = click.option(
    "--sysroot", metavar="DIR", help="The root folder of the container or machine that a core came from."
)
template_option = click.option(
    "--template", metavar="NAME", help="torch-tensorrt, tensorrt, pytorch, generic or a jinja2 file."
)

FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
SECONDS = click.FloatRange(0, min_open=True)
COUNT = click.IntRange(1)


def say(message: str) -> None:
    print(f"crashtriage: {one_line(message)}", file=sys.stderr, flush=True)


def say_all(messages: Iterable[str]) -> None:
    for message in messages:
        say(message)


def print_json(objects: Iterable[Any]) -> None:
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(objects))
    sys.stdout.buffer.flush()


def rows_of(store: "Store", groups: Iterable["Group"]) -> list["Row"]:
    from crashtriage.report.table import Row

    rows = []
    for group in groups:
        latest = group.latest
        versions = sorted(
            {
                version
                for listed in {crash.versions for crash in group.crashes}
                for version in listed.split(", ")
                if version
            }
        )
        rows.append(Row(latest, store.history(group), versions))
    return rows
