"""A GPU's error arrives late, so the run is repeated with launches that wait, and a dump of the faulting kernel."""

from __future__ import annotations

import os

from crashtriage.common.markup import code
from crashtriage.model.enums import Basis
from crashtriage.rules.experiments import Change, Inquiry, Lab, Rank, Result
from crashtriage.runtimes.cuda.faults import is_located

_BLOCKING = "CUDA_LAUNCH_BLOCKING"


def _rank(lab: Lab) -> Rank | None:
    crash = lab.case.crash
    return Rank.DECISIVE if crash.gpu and crash.environment.injected.get(_BLOCKING) != "1" else None


def _took_effect(result: Result) -> bool:
    return result.case is None or is_located(result.case.crash)


def _catch_the_kernel(lab: Lab) -> None:
    change = Change("blocking launches and a GPU dump (`--gpu`)", _took_effect, {_BLOCKING: "1"}, gpu=True)
    change.if_passes = "Nothing: with dumps on, the driver may swallow a fault just before the exit."
    change.only_observes = True
    result = lab.attempt(change)
    if result.passed:
        result = _block_without_dumps(lab)
    if result.case and result.case.crash.gpu and is_located(result.case.crash):
        _blame_the_kernel(lab, result)


def _block_without_dumps(lab: Lab) -> Result:
    change = Change("blocking launches", _took_effect, {_BLOCKING: "1"}, if_passes="It needs launches that overlap.")
    result = lab.attempt(change)
    if lab.confirm(result):
        lab.conclude(
            "The fault needs launches that overlap, which points to a missing synchronisation between streams.",
            None,
            ["Look for memory that is freed while another stream still uses it: `compute-sanitizer {command}`"],
            f"Make launches wait, which was run and passes: `{_BLOCKING}=1 {{command}}`",
        )
    return result


def _blame_the_kernel(lab: Lab, result: Result) -> None:
    assert result.case
    caught, cause = result.case.crash, result.case.diagnosis.cause
    assert caught.gpu
    where = f"in the kernel {code(caught.gpu.kernel, 120)}" if caught.gpu.kernel else "in a kernel"
    for words, place in (("at", caught.gpu.source), ("launched at", caught.gpu.launched_at)):
        if place:
            where += f", {words} {code(os.path.basename(place))}"
    result.row.outcome, result.row.shows = (
        f"stops {where}",
        "That is the fault itself, and not a late report of it.",
    )
    # This run's evidence is of the fault itself, and the first run's only of its echo.
    lab.replace_evidence(caught)
    summary = f"The GPU faults {where}."
    if cause.owner and cause.basis is not Basis.SUSPECTED:
        lab.conclude(f"{summary} {cause.summary}", cause.owner)
    else:
        lab.conclude(summary, None)


INQUIRIES = [Inquiry(_rank, _catch_the_kernel)]
