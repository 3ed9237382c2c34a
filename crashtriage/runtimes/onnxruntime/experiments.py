"""Experiments on ONNX Runtime's sessions."""

from __future__ import annotations

import os
from pathlib import Path

from crashtriage.common.markup import code
from crashtriage.model.enums import Component, Kind, Owner
from crashtriage.rules.experiments import Change, Inquiry, Lab, Rank, Result
from crashtriage.runtimes.native.threads import rank_of_threads, with_one_thread
from crashtriage.runtimes.onnx import reducing

_NONE = "ORT_DISABLE_ALL"
_LEVELS = {"ORT_ENABLE_EXTENDED": "no layout optimisations", "ORT_ENABLE_BASIC": "only basic optimisations"}


def _options(words: str, **setting: object) -> Change:
    return Change(words, lambda result: result.noted("changed"), patches={"onnxruntime_options": setting})


def _rank_of_the_session(lab: Lab) -> Rank | None:
    return Rank.LIKELY if lab.case.verdict.component == Component.ONNXRUNTIME else None


def _study_the_session(lab: Lab) -> None:
    if model := reducing.named_model(lab):
        reduction = reducing.reduce_named(lab, model)
        is_loading = False  # it is not known
    else:
        _lower_the_level(lab)
        captured = lab.attempt(reducing.capturing("onnxruntime_capture"))
        is_loading = not any(setup["runs"] for setup in captured.noted("setup")[-1:])
        inputs = [] if is_loading else [captured.folder / "inputs.npz"]
        reduction = reducing.reduce_captured(lab, captured, Path(__file__).with_name("replay.py"), inputs)
    if reduction is None:
        return
    # While it runs, the inputs may be to blame. But no model should crash the loader.
    is_their_bug = lab.case.crash.kind == Kind.CRASH and is_loading
    lead = "It fails on" if lab.crash.finding else "ONNX Runtime fails on"
    reducing.blame_nodes(lab, reduction, lead, Owner.UPSTREAM if is_their_bug else None)


def _lower_the_level(lab: Lab) -> None:
    change = _options("no graph optimisations", level=_NONE)
    change.if_passes, change.if_same = "An optimisation brings it on.", "It is not an optimisation's doing."
    change.rules_out = "ONNX Runtime's optimiser"
    unoptimised = lab.attempt(change)
    if not unoptimised.passed:
        return
    # The best way out keeps as many optimisations as it can.
    for level, words in _LEVELS.items():
        change = _options(words, level=level)
        change.if_passes, change.if_same = "These optimisations are safe.", "One of these optimisations brings it on."
        result = lab.attempt(change)
        if lab.confirm(result):
            _blame_the_optimiser(lab, result, level)
            return
    if lab.confirm(unoptimised):
        _blame_the_optimiser(lab, unoptimised, _NONE)


def _blame_the_optimiser(lab: Lab, result: Result, level: str) -> None:
    place = "".join(f" at {code(os.path.basename(caller))}" for caller in result.noted("changed")[-1:] if caller)
    lab.conclude(
        f"One of ONNX Runtime's graph optimisations brings the failure on: it passes with {result.change.words}.",
        Owner.ENVIRONMENT if lab.owner is Owner.ENVIRONMENT else Owner.UPSTREAM,
        way_out=(
            f"Give the session{place} `SessionOptions` with "
            f"`graph_optimization_level = onnxruntime.GraphOptimizationLevel.{level}`, which was run and passes."
        ),
    )


def _rank_of_the_pool(lab: Lab) -> Rank | None:
    return _rank_of_the_session(lab) and rank_of_threads(lab)


def _shrink_the_pool(lab: Lab) -> None:
    way_out = "Give the session `SessionOptions` with `intra_op_num_threads = 1`, which was run and passes."
    with_one_thread(lab, _options("one thread in ONNX Runtime's pool", threads=1), way_out)


INQUIRIES = [Inquiry(_rank_of_the_session, _study_the_session), Inquiry(_rank_of_the_pool, _shrink_the_pool)]
