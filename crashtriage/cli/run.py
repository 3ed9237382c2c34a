"""`run`."""

import logging
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crashtriage.cli.shared import Command, Verbose, above_zero, json_lines, say, say_all
from crashtriage.common.errors import UserError

if TYPE_CHECKING:
    from crashtriage.interface import FinishedRun
    from crashtriage.process.launch.options import Launch
    from crashtriage.store.records import SignedCrash

_MOST_SHOWN = 3

Timeout = Annotated[
    float | None,
    typer.Option(metavar="S", callback=above_zero, help="After this many seconds, record a hang and end the program."),
]
ReportFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", dir_okay=False, readable=False, help="Write the issue text here if it fails."),
]
JsonFile = Annotated[
    Path | None,
    typer.Option("--json", metavar="FILE", dir_okay=False, readable=False, help="Write the records here, one a line."),
]
CoreFile = Annotated[
    Path | None, typer.Option(metavar="FILE", dir_okay=False, readable=False, help="Keep the first crash's core here.")
]
Live = Annotated[bool, typer.Option("--live", help="Run under gdb from the start. Follows exec, but not forks.")]
Prompt = Annotated[bool, typer.Option("--prompt", help="Like --live, and give a gdb prompt at the crash.")]
VerboseCompile = Annotated[bool, typer.Option("--verbose-compile", help="Turn the compilers' verbose logs on.")]
Gpu = Annotated[
    bool, typer.Option("--gpu", help="At a GPU fault, find the kernel and the line that launched it. Slows launches.")
]
NoTrace = Annotated[
    bool, typer.Option("--no-trace", help="Only read output and cores, as LeakSanitizer and strace need.")
]


def run(
    command: Command,
    timeout: Timeout = None,
    report: ReportFile = None,
    json_file: JsonFile = None,
    live: Live = False,
    prompt: Prompt = False,
    core: CoreFile = None,
    verbose_compile: VerboseCompile = False,
    gpu: Gpu = False,
    no_trace: NoTrace = False,
    verbose: Verbose = False,
) -> None:
    """Run a program, and explain its crash. Exits with the program's status."""
    from crashtriage.interface import run_and_store
    from crashtriage.process.launch.options import Launch
    from crashtriage.process.launch.signals import die_like_the_program

    if prompt and not sys.stdin.isatty():
        raise UserError("--prompt needs a terminal. Use --core FILE, and then: crashtriage debug FILE")
    launch = Launch(command, timeout, live or prompt, prompt, not no_trace, core, stand_in=True)
    prepare_outputs(launch, report, json_file)
    launch.preload = ("crashtriage.report.terminal",)
    if report:
        launch.preload += ("crashtriage.report.markdown", "crashtriage.report.markdown:compile_shared_parts")
    finished = run_and_store(launch, verbose_compile, gpu)
    try:
        if finished.crashes:
            present(finished, report, json_file)
        say_all(finished.problems)
    except Exception as error:  # the status is still the program's
        logging.getLogger(__name__).debug("the report failed", exc_info=True)
        with suppress(OSError):  # standard error itself may be closed
            say(f"the report could not be finished: {error}. See the stored crash: crashtriage show")
    die_like_the_program(finished.outcome.signal)
    raise typer.Exit(finished.outcome.status)


def prepare_outputs(launch: "Launch", report: Path | None, json_file: Path | None) -> None:
    if not launch.trace and (launch.live or launch.core):
        raise UserError("--live, --prompt and --core need tracing. Leave out --no-trace.")
    for path in filter(None, (report, json_file, launch.core)):
        path.parent.mkdir(parents=True, exist_ok=True)
    if json_file:
        json_file.write_bytes(b"")  # a healthy run must not leave an earlier run's records there


def present(finished: "FinishedRun", report: Path | None, json_file: Path | None) -> None:
    from crashtriage.report.screen import Screen
    from crashtriage.report.terminal import case_view

    shown = finished.cases(_first_of_each_bug(finished.crashes)[:_MOST_SHOWN])
    if json_file:
        from crashtriage.report.record import as_json

        json_file.write_bytes(json_lines(map(as_json, finished.cases(finished.crashes))))
    if report:
        from crashtriage.report.markdown import issue_text

        report.write_text(issue_text(shown[0]), encoding="utf-8")
    screen = Screen(sys.stderr)
    for case in shown:
        screen.show(["", *case_view(case, screen)])
    if len(finished.crashes) > len(shown):
        say(f"{len(finished.crashes)} processes crashed in this run. See them all: crashtriage list")


def _first_of_each_bug(crashes: list["SignedCrash"]) -> list["SignedCrash"]:
    first: dict[str, SignedCrash] = {}
    for signed in crashes:
        first.setdefault(signed.summary.key, signed)
    return list(first.values())
