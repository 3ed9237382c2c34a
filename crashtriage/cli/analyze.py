"""`analyze`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from crashtriage.cli.shared import AsJson, Executable, Sysroot, Verbose, print_json, say, say_all

if TYPE_CHECKING:
    from crashtriage.interface import Analysis, InputResult
    from crashtriage.store.records import SignedCrash

T = TypeVar("T")
_NOTHING_FOUND = (
    "nothing found: no crash, error or unfinished compile. If the program did fail, collect its whole verbose log "
    "and gdb's `bt`, or run it as: crashtriage run -- CMD"
)

Paths = Annotated[list[str] | None, typer.Argument(metavar="PATH...", help="Files, folders, or - for standard input.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, metavar="N", help="Inputs at a time. Default: one a processor, up to 8."),
]
Log = Annotated[str | None, typer.Option(metavar="FILE", help="The output of the process that left the core.")]


def analyze(
    paths: Paths = None,
    as_json: AsJson = False,
    jobs: Jobs = None,
    executable: Executable = None,
    sysroot: Sysroot = None,
    log: Log = None,
    verbose: Verbose = False,
) -> None:
    """Explain cores, logs and pasted issues. They are told apart by content."""
    from crashtriage.interface import Analysis
    from crashtriage.process.cores.options import CoreOptions

    analysis = Analysis(paths or [], CoreOptions(executable, sysroot, log), jobs)
    output = _Output(analysis, as_json)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(analysis.results()) as results:
        for result in _with_progress(results, len(analysis.files)) if analysis.is_batch and not as_json else results:
            output.add(result)
    output.finish()
    raise typer.Exit(1 if output.failed else 0)


def _with_progress(items: Iterator[T], total: int) -> Iterator[T]:
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        # No refreshing thread, since workers are forked meanwhile.
        with Progress(console=Console(stderr=True), transient=True, auto_refresh=False) as progress:
            task = progress.add_task("Analysing", total=total)
            progress.refresh()
            for done, item in enumerate(items):
                progress.update(task, advance=1, refresh=done % (total // 200 + 1) == 0)
                yield item
    yield from items


class _Output:
    def __init__(self, analysis: "Analysis", as_json: bool) -> None:
        self.failed = False
        self._analysis, self._as_json = analysis, as_json
        self._empty = self._found = 0
        self._fail(analysis.problems)

    def add(self, result: "InputResult") -> None:
        if not (result.crashes or result.error or result.is_half):
            self._empty += 1
            if not self._analysis.is_batch:
                say(f"{result.path}: {_NOTHING_FOUND}")
        for signed in result.crashes:
            self._show(signed)
            self._found += 1
        self._fail(result.problems())

    def finish(self) -> None:
        is_batch = self._analysis.is_batch
        say_all(self._analysis.cases.problems)
        if is_batch and not self._found and not self.failed:
            say(_NOTHING_FOUND)
        if not self._as_json and (is_batch or self._found > 1):
            self._show_table()

    def _fail(self, problems: list[str]) -> None:
        self.failed = self.failed or bool(problems)
        say_all(problems)

    def _show(self, signed: "SignedCrash") -> None:
        if self._as_json:
            from crashtriage.report.record import as_json

            print_json([as_json(self._analysis.case_of(signed))])
        elif not self._analysis.is_batch or signed.failure:
            from crashtriage.report.screen import Screen
            from crashtriage.report.terminal import case_view

            screen = Screen(sys.stdout)
            view = case_view(self._analysis.case_of(signed), screen)
            screen.show(["", *view] if self._found else view)

    def _show_table(self) -> None:
        from crashtriage.report.overview import overview_lines
        from crashtriage.report.screen import Screen

        overview, screen = self._analysis.overview(), Screen(sys.stdout)
        summary = f"{len(self._analysis.files)} read, {overview.crash_count} crashes, {overview.bug_count} distinct"
        if self._empty:
            summary += f"; {self._empty} with nothing found"
        lines = [*overview_lines(overview, screen), summary]
        screen.show(lines if self._analysis.is_batch else ["", *lines])
