"""Experiments on `torch.compile` and on AOTInductor's packages."""

from __future__ import annotations

import mmap
import os
import re
from contextlib import suppress

from crashtriage.common.markup import code
from crashtriage.model.crash import Crash
from crashtriage.model.enums import Component, NodeRuntime, Owner
from crashtriage.rules.experiments import RUN_FOLDER, Change, Inquiry, Lab, Rank, Result
from crashtriage.runtimes.fx.origins import add_source, model_places
from crashtriage.runtimes.inductor.ablation import compare_backends

_CHECK_INPUTS = "AOTI_RUNTIME_CHECK_INPUTS"
# input_handles[0]: unmatched dim value at 0, expected: 512, but got: 1
_BAD_INPUT = re.compile(r"input_handles\[\d+\]: [^\n]+")
_COMPILER_PACKAGES = ("/torch/_inductor/", "/torch/_dynamo/", "/torch/_functorch/")
_CACHES = {"TORCHINDUCTOR_CACHE_DIR": f"{RUN_FOLDER}/inductor", "TRITON_CACHE_DIR": f"{RUN_FOLDER}/triton"}


def _python_files(crash: Crash) -> list[str]:
    stacks = [crash.python_frames, *(thread.python_frames for thread in crash.other_threads)]
    return [frame.file for frames in stacks for frame in frames]


def _is_in_a_package(crash: Crash) -> bool:
    frames = [*crash.frames, *(frame for thread in crash.other_threads for frame in thread.frames)]
    is_native = any(
        "AOTInductorModel" in (frame.function or "") or "AOTIModel" in (frame.function or "") for frame in frames
    )
    return is_native or any("/pt2_archive/" in file for file in _python_files(crash)[:1])


def _rank_of_input_checks(lab: Lab) -> Rank | None:
    return Rank.DECISIVE if _is_in_a_package(lab.case.crash) else None


def _check_inputs(lab: Lab) -> None:
    def took_effect(result: Result) -> bool:
        """Older packages have no checks."""
        return not result.same or result.case is None or _has_checks(result.case.crash)

    change = Change(f"`{_CHECK_INPUTS}=1`", took_effect, {_CHECK_INPUTS: "1"}, only_observes=True)
    change.if_same, change.rules_out = "The package accepts its inputs.", "inputs that the package was not built for"
    result = lab.attempt(change)
    texts = [result.output]
    if result.case:
        crash = result.case.crash
        texts += [*crash.log_tail, (crash.exception and crash.exception.message) or ""]
    if complaint := _BAD_INPUT.search("\n".join(texts)):
        result.row.outcome, result.row.shows = code(complaint[0]), "An input breaks the package's contract."
        steps = [
            "Pass inputs like those that the model was exported with, or export it again with `dynamic_shapes`.",
            f"To get an error in place of such a crash, set `{_CHECK_INPUTS}=1`.",
        ]
        summary = f"The AOTInductor package is given an input that it was not built for: {code(complaint[0])}."
        lab.conclude(summary, Owner.USER, steps)


def _has_checks(crash: Crash) -> bool:
    on_stack = {frame.module for frame in crash.frames}
    for module in crash.modules:
        if os.path.basename(module.path) not in on_stack or os.path.basename(module.path).startswith("lib"):
            continue
        with suppress(OSError, ValueError), open(module.path, "rb") as file:
            if mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ).find(_CHECK_INPUTS.encode()) >= 0:
                return True
    return False


def _rank_of_the_compiler(lab: Lab) -> Rank | None:
    crash, files = lab.case.crash, _python_files(lab.case.crash)
    if _is_in_a_package(crash) or any("/torch_tensorrt/" in file for file in files):
        return None
    is_under_it = any(package in file for file in files for package in _COMPILER_PACKAGES)
    if is_under_it or lab.case.verdict.component == Component.TORCH_INDUCTOR:
        return Rank.LIKELY
    # A generated kernel may have done its damage earlier.
    return Rank.LONG_SHOT if any("/torchinductor" in module.path for module in crash.modules) else None


def _study_the_compiler(lab: Lab) -> None:
    """Provenance comes only from a real compile, so one run serves for both."""
    observed = _empty_cache("an empty compile cache, and Inductor's provenance")
    observed.variables = {**_CACHES, "INDUCTOR_PROVENANCE": "1"}
    observed.patches, observed.only_observes = {"inductor_provenance": True}, True
    result = lab.attempt(observed)
    if result.same:
        _add_provenance(lab, result)
    elif result.passed and lab.confirm(lab.attempt(_empty_cache("an empty compile cache"))):
        lab.conclude(
            "Something in Inductor's compile cache is stale or damaged: the program passes with an empty one.",
            Owner.ENVIRONMENT,
            ["To mend it for good, remove the old cache: by default `/tmp/torchinductor_$USER`."],
            "Use a new cache, which was run and passes: "
            "`TORCHINDUCTOR_CACHE_DIR=$(mktemp -d) TRITON_CACHE_DIR=$(mktemp -d) {command}`",
        )
        return
    compare_backends(lab)


def _empty_cache(words: str) -> Change:
    change = Change(words, lambda result: any(result.folder.glob("inductor/*")), _CACHES)
    change.if_passes, change.if_same = "It needs what is in the cache.", "A fresh compile fails too."
    change.rules_out = "a stale compile cache"
    return change


def _add_provenance(lab: Lab, result: Result) -> None:
    """A cached kernel has the lines of the script that first compiled it, which may be another."""
    fresh = result.case.crash.node if result.case else None
    if fresh is None or fresh.runtime != NodeRuntime.INDUCTOR:
        return
    noted = [entry["traces"] for entry in result.noted("provenance") if entry["kernel"] == fresh.name]
    stacks = [places for traces in noted[-1:] for trace in traces if (places := model_places(trace))]
    lines = list(dict.fromkeys(str(places[0]) for places in stacks))
    if lines:
        if fresh.source not in lines:
            add_source(fresh, stacks[0])
        fresh.other_sources = [line for line in lines if line != fresh.source]
        result.row.shows += f" The kernel was made from {code(', '.join(map(os.path.basename, lines)))}."
    if fresh.source:
        lab.crash.node = fresh


INQUIRIES = [Inquiry(_rank_of_input_checks, _check_inputs), Inquiry(_rank_of_the_compiler, _study_the_compiler)]
