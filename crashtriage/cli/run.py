"""`run`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from crashtriage.cli.shared import FILE, SECONDS, command_argument, say, say_all
from crashtriage.common.errors import UserError

if TYPE_CHECKING:
    from crashtriage.model.crash import Crash
    from crashtriage.store.cases import SignedCrash

_PRELOAD = ("crashtriage.store.cases", "crashtriage.privacy.secrets", "crashtriage.report.terminal")
_MOST_SHOWN = 3


# Options after the program's name are the program's, with or without `--`.
@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--timeout", type=SECONDS, metavar="S", help="After this many seconds, record a hang and end the program."
)
@click.option("--report", type=FILE, help="Write the issue text here if it fails.")
@click.option("--live", is_flag=True, help="Run under gdb from the start. Follows exec, but not forks.")
@click.option("--prompt", is_flag=True, help="Like --live, and give a gdb prompt at the crash.")
@click.option("--core", type=FILE, help="Keep the first crash's core here.")
@click.option("--verbose-compile", is_flag=True, help="Turn the compilers' verbose logs on.")
@click.option("--no-trace", is_flag=True, help="Only read output and cores, as LeakSanitizer and strace need.")
@command_argument
def run(
    command: tuple[str, ...],
    timeout: float | None,
    report: Path | None,
    live: bool,
    prompt: bool,
    core: Path | None,
    verbose_compile: bool,
    no_trace: bool,
) -> None:
    """Run a program, and explain its crash. Exits with the program's status."""
    from crashtriage.process.launch.options import Launch
    from crashtriage.process.launch.procfs import own_environment
    from crashtriage.process.launch.supervisor import run_program

    if prompt and not sys.stdin.isatty():
        raise UserError("--prompt needs a terminal. Use --core FILE, and then: crashtriage debug FILE")
    if no_trace and (live or prompt or core):
        raise UserError("--live, --prompt and --core need tracing. Leave out --no-trace.")
    for path in filter(None, (report, core)):
        path.parent.mkdir(parents=True, exist_ok=True)
    filed: list[SignedCrash] = []
    launch = Launch(list(command), timeout, live or prompt, prompt, not no_trace, core)
    launch.on_crash = lambda crash: filed.append(_file(crash))
    launch.preload = (*_PRELOAD, *["crashtriage.report.markdown"] * bool(report))
    if verbose_compile:
        from crashtriage.process.launch.verbose import verbose_command, verbose_variables

        launch.command, launch.injected = verbose_command(launch.command), verbose_variables(own_environment())
    outcome = run_program(launch)
    try:
        if filed:
            _present(filed, report)
        else:
            say_all(launch.notes)
    except (UserError, OSError) as error:  # the status is still the program's
        say(str(error))
    raise click.exceptions.Exit(outcome.status)


def _file(crash: "Crash") -> "SignedCrash":
    from crashtriage.store.cases import file_crash
    from crashtriage.store.store import Store

    return file_crash(Store(), crash)


def _present(filed: list["SignedCrash"], report: Path | None) -> None:
    from crashtriage.report.screen import Screen
    from crashtriage.report.terminal import case_view
    from crashtriage.store.cases import Cases
    from crashtriage.store.store import Store

    cases, screen = Cases(Store()), Screen(sys.stderr)
    distinct = list({entry.summary.key: entry for entry in reversed(filed)}.values())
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
