"""crashtriage from Python. The commands of the same names are thin layers over this."""

import logging
import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from crashtriage.common.errors import UserError
from crashtriage.model.crash import Crash
from crashtriage.model.record import Record, Records
from crashtriage.process.cores.options import CoreOptions

# `run` starts the program first, and imports the rest only if it fails.
if TYPE_CHECKING:
    from crashtriage.model.case import Case
    from crashtriage.model.overview import Overview
    from crashtriage.pipeline import Cases
    from crashtriage.process.launch.options import Launch, Outcome
    from crashtriage.store.records import SignedCrash, Summary

__all__ = ["Record", "Records", "UserError", "analyze", "run"]

PathName = str | os.PathLike[str]
MOST_COMPARED_INPUTS = 5
_MOST_JOBS = 8
_NEEDED_FOR_A_REPORT = (
    "crashtriage.pipeline",
    "crashtriage.privacy.secrets",
    "crashtriage.diagnosis.rules:shipped_rule_files",
)
_log = logging.getLogger(__name__)


def analyze(
    *paths: PathName,
    jobs: int | None = None,
    executable: PathName | None = None,
    sysroot: PathName | None = None,
    log: PathName | None = None,
) -> Records:
    """Explain and store the crashes in cores, logs, pastes and folders of them.

    An input that cannot be read is named in the result's `problems`. If none can be read, `UserError` is raised.
    """
    from crashtriage.report.record import as_record

    options = CoreOptions(*(os.fspath(path) if path else None for path in (executable, sysroot, log)))
    analysis = Analysis([os.fspath(path) for path in paths], options, jobs)
    records = Records()
    records.problems += analysis.problems
    was_any_read = False
    for found in analysis.results():
        was_any_read = was_any_read or not found.error
        records += [as_record(analysis.case_of(signed)) for signed in found.crashes]
        records.problems += found.problems()
    if records.problems and not was_any_read:
        raise UserError(records.problems[0])
    records.problems += analysis.cases.problems
    for problem in records.problems:
        _log.warning("%s", problem)
    return records


def run(
    argv: Sequence[PathName],
    *,
    timeout: float | None = None,
    core: PathName | None = None,
    verbose_compile: bool = False,
    trace: bool = True,
    gpu: bool = False,
) -> Records:
    """Run a program, and explain and store its crashes. The result's `status` is the program's."""
    from crashtriage.process.launch.options import Launch

    if isinstance(argv, str) or not argv:
        raise UserError('give the command as a list of words, such as ["python", "export_model.py"].')
    launch = Launch([os.fspath(word) for word in argv], timeout, trace=trace, core=Path(core) if core else None)
    launch.environment = dict(os.environ)
    finished = run_and_store(launch, verbose_compile, gpu)
    records = Records()
    records.status = finished.outcome.status
    if finished.crashes:
        from crashtriage.report.record import as_record

        records += map(as_record, finished.cases(finished.crashes))
    records.problems += finished.problems
    return records


@dataclass
class FinishedRun:
    outcome: "Outcome"
    crashes: list["SignedCrash"]
    problems: list[str]

    @cached_property
    def _cases(self) -> "Cases":
        """The store is read only if there is a crash to show, and then once."""
        from crashtriage.pipeline import Cases
        from crashtriage.store.store import Store

        return Cases(Store())

    def cases(self, crashes: Iterable["SignedCrash"]) -> list["Case"]:
        found = [self._cases.of(signed) for signed in crashes]
        self.problems += [problem for problem in self._cases.problems if problem not in self.problems]
        return found


def run_and_store(launch: "Launch", verbose_compile: bool = False, gpu: bool = False) -> FinishedRun:
    from crashtriage.process.launch.supervisor import run_program

    crashes: list[SignedCrash] = []

    def store(crash: Crash) -> None:
        from crashtriage.pipeline import sign_and_store
        from crashtriage.store.store import Store

        crashes.append(sign_and_store(Store(), crash))

    launch.on_crash = store
    launch.preload = (*_NEEDED_FOR_A_REPORT, *launch.preload)
    if verbose_compile:
        from crashtriage.process.launch.verbose import verbose_command, verbose_variables

        launch.command = verbose_command(launch.command)
        launch.injected |= verbose_variables(launch.environment)
    if gpu:
        from crashtriage.process.gpu.dumps import run_with_gpu_dumps

        outcome = run_with_gpu_dumps(launch)
    else:
        outcome = run_program(launch)
    failures = list(dict.fromkeys(signed.failure for signed in crashes if signed.failure))
    # The notes of a run that failed are in its records.
    return FinishedRun(outcome, crashes, failures if crashes else launch.notes)


@dataclass
class InputResult:
    path: str
    crashes: list["SignedCrash"] = field(default_factory=list)
    error: str | None = None
    is_half: bool = False  # one of the two cores of a GPU fault, so its crash may be in the other's result

    def problems(self) -> list[str]:
        messages = [self.error, *(signed.failure for signed in self.crashes)]
        return [f"{self.path}: {message}" for message in messages if message]


class Analysis:
    """Reads many inputs side by side, and gives each one's result as soon as it is ready."""

    def __init__(self, paths: list[str], options: CoreOptions, jobs: int | None) -> None:
        from crashtriage.intake.paths import expand
        from crashtriage.pipeline import Cases
        from crashtriage.store.store import Store

        _check_inputs(paths, options)
        self.problems: list[str] = []
        self.files = list(expand(paths, lambda path, message: self.problems.append(f"{path}: {message}")))
        self.is_batch = self.files != paths or len(paths) > MOST_COMPARED_INPUTS
        self.store = Store()
        self.store.refresh()
        self.cases = Cases(self.store)
        self._options = options
        self._found: list[Summary] = []
        self._examples: dict[str, SignedCrash] = {}  # the latest of each signature
        self._jobs = jobs or min(len(os.sched_getaffinity(0)), _MOST_JOBS)

    def results(self) -> Generator[InputResult, None, None]:
        from crashtriage.diagnosis.rules import shipped_rule_files
        from crashtriage.intake.pool import analyse_all
        from crashtriage.intake.single import with_halves_joined

        results = analyse_all(self.files, self._options, self.store, self._jobs, meanwhile=shipped_rule_files)
        with closing(results):
            waiting: list[InputResult] = []
            for path, result in with_halves_joined(results, self.store):
                for signed in result.crashes:
                    self._count(signed)
                found = InputResult(path, result.crashes, result.error, result.half is not None)
                # A rank's story needs the other ranks' logs. To keep the order, the results after it wait too.
                if waiting or any(signed.crash.job for signed in found.crashes):
                    waiting.append(found)
                else:
                    yield found
        yield from waiting
        self.store.refresh()

    def case_of(self, signed: "SignedCrash") -> "Case":
        return self.cases.of(signed, with_related=not self.is_batch)

    def overview(self) -> "Overview":
        """Of these inputs alone. Each file counts, even one that the store has already."""
        from crashtriage.store.overview import overview

        def case_of(crashes: list["Summary"]) -> "Case":
            return self.cases.of(self._examples[crashes[0].key], with_related=False)

        ids = {crash.id for crash in self._found}
        return overview(self.store, self._found, case_of, is_new=lambda crash: crash.id in ids)

    def _count(self, signed: "SignedCrash") -> None:
        self._found.append(signed.summary)
        self._examples[signed.summary.key] = signed
        if signed.new_file:
            self.store.include(signed.new_file, signed.summary)


def _check_inputs(paths: list[str], options: CoreOptions) -> None:
    if not paths:
        from crashtriage.process.cores.pattern import core_pattern, where_cores_go

        raise UserError(f"give a core, a log, a folder or -. {where_cores_go(core_pattern())}")
    for option, path in (("--exe", options.executable), ("--sysroot", options.sysroot), ("--log", options.log)):
        if path and not os.path.exists(path):
            raise UserError(f"{option} {path} does not exist. Check the path.")
