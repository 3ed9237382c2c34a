"""`run`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crashtriage.cli.shared import TAKES_A_COMMAND, Command, Timeout, say, say_all
from crashtriage.errors import UserError

if TYPE_CHECKING:
    from crashtriage.model import Crash
    from crashtriage.store.cases import Filed

app = typer.Typer()
_PRELOAD = ("crashtriage.store.cases", "crashtriage.privacy.secrets", "crashtriage.report.terminal")
_MOST_SHOWN = 3


@app.command(context_settings=TAKES_A_COMMAND)
def run(
    command: Command,
    timeout: Timeout = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the issue text here if it fails.")] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Run under gdb from the start. Follows exec, but not forks.")
    ] = False,
    prompt: Annotated[bool, typer.Option("--prompt", help="Like --live, and give a gdb prompt at the crash.")] = False,
    core: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep the first crash's core here.")] = None,
    verbose_compile: Annotated[
        bool, typer.Option("--verbose-compile", help="Turn the compilers' verbose logs on.")
    ] = False,
    no_trace: Annotated[
        bool, typer.Option("--no-trace", help="Only read output and cores, as LeakSanitizer and strace need.")
    ] = False,
) -> None:
    """Run a program, and explain its crash. Exits with the program's status."""
    from crashtriage.launch.options import Launch
    from crashtriage.launch.supervisor import own_environment, run_program

    if prompt and not sys.stdin.isatty():
        raise UserError("--prompt needs a terminal. Use --core FILE, and then: crashtriage debug FILE")
    if no_trace and (live or prompt or core):
        raise UserError("--live, --prompt and --core need tracing. Leave out --no-trace.")
    for path in filter(None, (report, core)):
        if path.is_dir():
            raise UserError(f"{path} is a folder. Give a file's name.")
        path.parent.mkdir(parents=True, exist_ok=True)
    filed: list[Filed] = []
    launch = Launch(command, timeout, live or prompt, prompt, not no_trace, core)
    launch.on_crash = lambda crash: filed.append(_file(crash))
    launch.preload = (*_PRELOAD, *["crashtriage.report.markdown"] * bool(report))
    if verbose_compile:
        from crashtriage.launch.verbose import verbose_command, verbose_variables

        launch.command, launch.injected = verbose_command(command), verbose_variables(own_environment())
    outcome = run_program(launch)
    try:
        if filed:
            _present(filed, report)
        else:
            say_all(launch.notes)
    except (UserError, OSError) as error:  # the status is still the program's
        say(str(error))
    raise typer.Exit(outcome.status)


def _file(crash: "Crash") -> "Filed":
    from crashtriage.store.cases import file_crash
    from crashtriage.store.store import Store

    return file_crash(Store(), crash)


def _present(filed: list["Filed"], report: Path | None) -> None:
    from crashtriage.report.screen import Screen
    from crashtriage.report.terminal import case_view
    from crashtriage.store.cases import Cases
    from crashtriage.store.store import Store

    cases, screen = Cases(Store()), Screen(sys.stderr)
    distinct = list({entry.verdict.signature.id or entry.crash.id: entry for entry in reversed(filed)}.values())
    distinct.sort(key=lambda entry: entry.summary.stored)
    shown = [cases.of(entry.crash, entry.verdict) for entry in distinct[:_MOST_SHOWN]]
    for case in shown:
        screen.show(["", *case_view(case, screen)])
    if len(filed) > len(shown):
        say(f"{len(filed)} processes crashed in this run. See them all: crashtriage list")
    say_all({*cases.problems, *(entry.failure for entry in filed if entry.failure)})
    if report:
        from crashtriage.report.markdown import issue_text

        report.write_text(issue_text(shown[0]), encoding="utf-8")
