"""Experiments on TensorRT's parser and builder."""

from __future__ import annotations

import os
from pathlib import Path

from crashtriage.common.markup import code
from crashtriage.model.enums import Component, Kind, Owner, Phase
from crashtriage.rules.experiments import Change, Inquiry, Lab, Rank, Result
from crashtriage.rules.patches import VERBOSE
from crashtriage.runtimes.onnx import reducing

_COMPONENTS = (Component.TENSORRT, Component.TENSORRT_FUSION, Component.MYELIN, Component.ONNX_PARSER)
_TOOLS = ("trtexec", "tensorrt_rtx")
_LEVEL_OPTION = "--builderOptimizationLevel"
# The builder's flags for lower precisions, and the tools' options that set them.
_PRECISION_FLAGS = ("FP16", "BF16", "INT8", "FP8")
_PRECISION_OPTIONS = ("--fp16", "--bf16", "--int8", "--fp8", "--best")


def _is_building(lab: Lab) -> bool:
    verdict = lab.case.verdict
    return verdict.component in _COMPONENTS and verdict.phase != Phase.RUNTIME and not lab.case.crash.gpu


def _rank_of_the_build(lab: Lab) -> Rank | None:
    """Torch-TensorRT makes its networks itself, and has options of its own."""
    is_driven = any("/torch_tensorrt/" in frame.file for frame in lab.case.crash.python_frames)
    return Rank.LIKELY if _is_building(lab) and not is_driven else None


def _study_the_build(lab: Lab) -> None:
    flags: list[str] = []
    if model := reducing.named_model(lab):
        reduction = reducing.reduce_named(lab, model)
    else:
        change = reducing.capturing("tensorrt_capture")
        captured = lab.attempt(change)
        configs = [setup["config"] for setup in captured.noted("setup") if setup.get("config")]
        flags = [flag for config in configs[-1:] for flag in config["flags"] if flag in _PRECISION_FLAGS]
        reduction = reducing.reduce_captured(lab, captured, Path(__file__).with_name("replay.py"), [])
    if reduction:
        # An error may be the right answer to a model, but a crash never is.
        owner = Owner.UPSTREAM if lab.case.crash.kind == Kind.CRASH else None
        reducing.blame_nodes(lab, reduction, "TensorRT fails on", owner)
    if lab.case.verdict.phase != Phase.PARSING and lab.case.verdict.component != Component.ONNX_PARSER:
        _try_milder_settings(lab, flags)


def _try_milder_settings(lab: Lab, flags: list[str]) -> None:
    for change, way_out in _tool_settings(lab.command) or _python_settings(flags):
        change.if_passes = "The builder can build the model in another way."
        result = lab.attempt(change)
        if not lab.confirm(result):
            continue
        place = "".join(f" at {code(os.path.basename(caller))}" for caller in result.noted("changed")[-1:] if caller)
        way_out = way_out.replace("{place}", place)
        if finding := lab.crash.finding:
            finding.way_out = way_out
        else:
            lab.conclude(
                f"The build fails as it is set up, and passes with {change.words}.", lab.owner, way_out=way_out
            )
        return


def _python_settings(flags: list[str]) -> list[tuple[Change, str]]:
    def changed(words: str, setting: dict[str, object], typed: str) -> tuple[Change, str]:
        change = Change(words, lambda result: result.noted("changed"), patches={"tensorrt_config": setting})
        return change, f"Put `{typed}` before the build{{place}}, which was run and passes."

    settings = [changed("optimisation level 0", {"level": 0}, "config.builder_optimization_level = 0")]
    if flags:
        typed = "; ".join(f"config.clear_flag(trt.BuilderFlag.{flag})" for flag in flags)
        settings.append(changed("full precision", {"flags": flags}, typed))
    return settings


def _tool_settings(command: list[str]) -> list[tuple[Change, str]]:
    """The tools refuse options that they do not know, so no more proof is needed."""
    if os.path.basename(command[0]) not in _TOOLS:
        return []
    settings, lowest = [], f"{_LEVEL_OPTION}=0"
    if lowest not in command:
        others = [word for word in command if not word.startswith(f"{_LEVEL_OPTION}=")]
        change = Change("optimisation level 0", lambda result: True, command=[*others, lowest])
        settings.append((change, f"Use `{lowest}`, which was run and passes."))
    if lower := [word for word in command if word in _PRECISION_OPTIONS]:
        change = Change("full precision", lambda result: True, command=[word for word in command if word not in lower])
        settings.append((change, f"Leave out `{' '.join(lower)}`, which was run and passes."))
    return settings


def _rank_of_the_log(lab: Lab) -> Rank | None:
    crash = lab.case.crash
    is_worth_it = _is_building(lab) or lab.case.verdict.component == Component.TORCH_TENSORRT
    return Rank.LONG_SHOT if is_worth_it and not crash.activity.step else None


def _read_the_verbose_log(lab: Lab) -> None:
    def is_louder(result: Result) -> bool:
        return result.case is None or result.case.crash.activity.line != lab.case.crash.activity.line

    result = lab.attempt(Change("the verbose log", is_louder, patches={VERBOSE: True}, only_observes=True))
    if not result.same or result.case is None:
        return
    logged = result.case.crash
    lab.crash.activity, lab.crash.log_tail = logged.activity, logged.log_tail
    lab.crash.node = lab.crash.node or logged.node
    layers = [layer.name for group in logged.activity.layer_groups for layer in group]
    result.row.shows = f"The last work in the log is {code(', '.join(layers) or logged.activity.line, 160)}."


INQUIRIES = [Inquiry(_rank_of_the_build, _study_the_build), Inquiry(_rank_of_the_log, _read_the_verbose_log)]
