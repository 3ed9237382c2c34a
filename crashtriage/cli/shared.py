"""What several commands have in common."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crashtriage.printable import one_line

if TYPE_CHECKING:
    from crashtriage.report.table import Row
    from crashtriage.store.store import Group, Store

# Options after the program's name are the program's, with or without `--`.
TAKES_A_COMMAND = {"allow_interspersed_args": False}

Command = Annotated[list[str], typer.Argument(metavar="-- CMD...", help="The command to run.")]
CrashId = Annotated[
    str | None, typer.Argument(metavar="[ID]", help="The start of a crash or signature id. Default: the latest crash.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Timeout = Annotated[
    float | None,
    typer.Option(min=0.001, metavar="S", help="After this many seconds, record a hang and end the program."),
]
Template = Annotated[
    str | None, typer.Option(metavar="NAME", help="torch-tensorrt, tensorrt, pytorch, generic or a jinja2 file.")
]
Executable = Annotated[str | None, typer.Option("--exe", metavar="FILE", help="A core's executable, if it has moved.")]
Sysroot = Annotated[
    str | None, typer.Option(metavar="DIR", help="The root folder of the container or machine that a core came from.")
]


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
