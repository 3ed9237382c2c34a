"""From a crash on an ONNX model to the nodes that it needs."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from crashtriage.common.markup import code, counted
from crashtriage.diagnosis.sentences import model_in
from crashtriage.model.enums import NodeRuntime, Owner
from crashtriage.rules.experiments import Change, Lab, Reduction, Result, after_what_is_known

_MOST_NAMED = 3


def capturing(patch: str) -> Change:
    """The patch notes a `setup`, which has the model's path and the user's Python."""
    change = Change("a copy kept of the ONNX model", _captured_setup, patches={patch: True}, only_observes=True)
    change.if_same = "Which model was loaded last, and with what settings."
    return change


def _captured_setup(result: Result) -> dict[str, Any] | None:
    return next((setup for setup in result.noted("setup")[-1:] if "model" in setup), None)


def reduce_captured(lab: Lab, captured: Result, replay: Path, files: list[Path]) -> Reduction | None:
    """The trials run `replay` and not the user's script, which might save what it makes of a cut-down model."""
    setup = _captured_setup(captured)
    if setup is None:
        captured.row.outcome = "no ONNX model was seen"
    if setup is None or not captured.same:
        return None
    # The script may have loaded a temporary file. The original is better, as its weights may lie beside it.
    model = Path(setup["model"]) if Path(setup["model"]).is_file() else captured.folder / "model.onnx"
    script, settings = captured.folder / "replay.py", captured.folder / "setup.json"
    script.write_bytes(replay.read_bytes())
    settings.write_text(json.dumps(setup))
    start = [setup["python"], str(script), str(settings)]
    alone = Change("that model alone, without your script", lambda result: True, command=[*start, str(model)])
    alone.if_same, alone.rules_out = "The model and those settings are enough.", "the rest of your script"
    alone.if_passes, alone.only_observes = "It needs something else that your script does.", True
    if not lab.attempt(alone).same:
        return None
    return lab.reduce(model, [*start, "{}"], [script, settings, *files])


def named_model(lab: Lab) -> str | None:
    """The ONNX file that a native program, such as trtexec, is given."""
    model = model_in(lab.command)
    is_python = bool(lab.case.crash.python_frames) or "python" in lab.case.crash.environment.versions
    return model if model and model.endswith(".onnx") and Path(model).is_file() and not is_python else None


def reduce_named(lab: Lab, model: str) -> Reduction | None:
    return lab.reduce(Path(model), [word.replace(model, "{}") for word in lab.command])


def blame_nodes(lab: Lab, reduction: Reduction, lead: str, owner: Owner | None) -> None:
    """`lead` starts the sentence: "TensorRT fails on". A finding that is already there is added to."""
    nodes, seen = reduction.nodes, lab.crash.node
    named = next((node for node in nodes if seen and node.name == seen.name), None)
    if seen and named:
        seen.kind, seen.suspected = named.kind, seen.suspected and len(nodes) > 1
    elif len(nodes) == 1:
        lab.crash.node = replace(nodes[0], runtime=NodeRuntime.ONNX)
    elif seen and seen.suspected:
        lab.crash.node = None  # the crash came without it
    names = ", ".join(f"{code(node.name)} ({code(node.kind)})" for node in nodes[:_MOST_NAMED])
    more = ", and others" if len(nodes) > _MOST_NAMED else ""
    summary = f"{lead} {len(nodes)} of the model's {counted(reduction.original_size, 'node')} alone: {names}{more}."
    if earlier := lab.crash.finding:
        lab.conclude(f"{earlier.cause.summary} {summary}", earlier.cause.owner, reduction.steps, earlier.way_out)
    else:
        lab.conclude(after_what_is_known(lab, summary), lab.owner or owner, reduction.steps)
