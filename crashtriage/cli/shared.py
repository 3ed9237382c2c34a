"""What several commands have in common."""

import sys
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from crashtriage.common.printable import one_line


def _turn_logging_on(is_wanted: bool) -> None:
    if is_wanted:
        import logging

        logging.basicConfig(format="%(relativeCreated)5d ms %(name)s: %(message)s")
        logging.getLogger("crashtriage").setLevel(logging.DEBUG)


def above_zero(seconds: float | None) -> float | None:
    if seconds is not None and not seconds > 0:
        raise typer.BadParameter("give a number of seconds above 0.")
    return seconds


Verbose = Annotated[
    bool,
    typer.Option("--verbose", "-v", callback=_turn_logging_on, help="Say what is tried, and why a decoder gave up."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Command = Annotated[list[str], typer.Argument(metavar="-- CMD...", help="The program and its arguments.")]
CrashId = Annotated[
    str | None, typer.Argument(metavar="[ID]", help="The start of a crash or signature id. Default: the latest crash.")
]
Executable = Annotated[str | None, typer.Option("--exe", metavar="FILE", help="A core's executable, if it has moved.")]
Sysroot = Annotated[
    str | None, typer.Option(metavar="DIR", help="The root folder of the container or machine that a core came from.")
]
Template = Annotated[
    str | None, typer.Option(metavar="NAME", help="torch-tensorrt, tensorrt, pytorch, generic or a jinja2 file.")
]


def say(message: str) -> None:
    print(f"crashtriage: {one_line(message)}", file=sys.stderr, flush=True)


def say_all(messages: Iterable[str]) -> None:
    for message in messages:
        say(message)


def json_lines(objects: Iterable[Any]) -> bytes:
    import msgspec

    return msgspec.json.Encoder().encode_lines(objects)


def print_json(objects: Iterable[Any]) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(json_lines(objects))
    sys.stdout.buffer.flush()
