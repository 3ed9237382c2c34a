"""`analyze`."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

import click

from crashtriage.cli.shared import (
    COUNT,
    as_json_option,
    executable_option,
    print_json,
    rows_of,
    say,
    say_all,
    sysroot_option,
)
from crashtriage.common.errors import UserError

if TYPE_CHECKING:
    from crashtriage.intake.single import Result

T = TypeVar("T")
_MOST_VIEWS = 5
_NOTHING_FOUND = (
    "nothing found: no crash, error or unfinished compile. If the program did fail, collect its whole verbose log "
    "and gdb's `bt`, or run it as: crashtriage run -- CMD"
)


@click.command()
@as_json_option
@click.option("--jobs", "-j", type=COUNT, metavar="N", help="Inputs at a time. Default: one a processor, up to 8.")
@executable_option
@sysroot_option
@click.option("--log", metavar="FILE", help="The output of the process that left the core.")
@click.argument("paths", nargs=-1, metavar="PATH...")
def analyze(
    paths: tuple[str, ...],
    as_json: bool,
    jobs: int | None,
    executable: str | None,
    sysroot: str | None,
    log: str | None,
) -> None:
    """Explain cores, logs and pasted issues.

    Each PATH is a file, a folder, or - for standard input. They are told apart by content.
    """
    from crashtriage.intake.paths import expand
    from crashtriage.intake.pool import analyse_all
    from crashtriage.process.cores.options import CoreOptions

    if not paths:
        from crashtriage.process.cores.pattern import core_pattern, where_cores_go

        raise UserError(f"give a core, a log, a folder or -. {where_cores_go(core_pattern())}")
    for option, path in (("--exe", executable), ("--sysroot", sysroot), ("--log", log)):
        if path and not os.path.exists(path):
            raise UserError(f"{option} {path} does not exist. Check the path.")
    output = _Output(as_json)
    files = list(expand(paths, output.fail))
    output.is_batch = files != list(paths) or len(files) > _MOST_VIEWS
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    jobs = jobs or min(len(os.sched_getaffinity(0)), 8)
    with closing(analyse_all(files, CoreOptions(executable, sysroot, log), output.store, jobs)) as results:
        for path, result in _with_progress(results, len(files)) if output.is_batch and not as_json else results:
            output.add(path, result)
    output.finish(len(files))
    raise click.exceptions.Exit(int(output.failed))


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
    def __init__(self, as_json: bool) -> None:
        from crashtriage.store.cases import Cases
        from crashtriage.store.store import Store

        self.store, self.failed, self.is_batch = Store(), False, False
        self.store.refresh()
        self._cases, self._as_json = Cases(self.store), as_json
        self._keys: dict[str, None] = {}
        self._empty = self._found = 0

    def fail(self, path: str, message: str) -> None:
        self.failed = True
        say(f"{path}: {message}")

    def add(self, path: str, result: "Result") -> None:
        if result.error:
            self.fail(path, result.error)
        elif not result.filed and self.is_batch:
            self._empty += 1
        elif not result.filed:
            say(f"{path}: {_NOTHING_FOUND}")
        for filed in result.filed:
            self._found += 1
            self._keys[filed.summary.key] = None
            if filed.new_file:
                self.store.include(filed.new_file, filed.summary)
            if self._as_json:
                from crashtriage.store.cases import as_json

                print_json([as_json(self._cases.of(filed.crash, filed.verdict, with_related=not self.is_batch))])
            elif not self.is_batch or filed.failure:
                from crashtriage.report.screen import Screen
                from crashtriage.report.terminal import case_view

                screen = Screen(sys.stdout)
                screen.show([""] * (self._found > 1) + case_view(self._cases.of(filed.crash, filed.verdict), screen))
            if filed.failure:
                self.fail(path, filed.failure)

    def finish(self, inputs: int) -> None:
        self.store.refresh()
        say_all(self._cases.problems)
        if self.is_batch and not self._found and not self.failed:
            say(_NOTHING_FOUND)
        if self._as_json or not (self.is_batch or self._found > 1):
            return
        from crashtriage.report.screen import Screen
        from crashtriage.report.table import table_lines

        groups = {tuple(group.keys): group for key in self._keys if (group := self.store.group(key)).crashes}
        rows = sorted(rows_of(self.store, groups.values()), key=lambda row: -row.history.count)
        screen = Screen(sys.stdout)
        summary = (
            f"{inputs} read, {self._found} crashes, {len(rows)} distinct"
            + f"; {self._empty} with nothing found" * bool(self._empty)
        )
        screen.show([""] * (not self.is_batch) + (table_lines(rows, screen.width) if rows else []) + [summary])
