"""Runs in the user's Python: changes to ONNX Runtime's sessions."""

from __future__ import annotations

import os
import shutil
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crashtriage.rules.patches import Patches, Probe


def _change_options(ort: Any, probe: Probe) -> None:
    """The setting has the name of a lower `level`, or a number of `threads`."""
    construct = ort.InferenceSession.__init__

    def construct_changed(session: Any, path_or_bytes: Any, sess_options: Any = None, *more: Any, **named: Any) -> None:
        options = sess_options or ort.SessionOptions()
        level = getattr(ort.GraphOptimizationLevel, probe.setting.get("level", "ORT_ENABLE_ALL"))
        if int(options.graph_optimization_level) > int(level):
            options.graph_optimization_level = level
            probe.note("changed", probe.caller())
        if probe.setting.get("threads", options.intra_op_num_threads) != options.intra_op_num_threads:
            options.intra_op_num_threads = probe.setting["threads"]
            probe.note("changed", probe.caller())
        construct(session, path_or_bytes, options, *more, **named)

    ort.InferenceSession.__init__ = construct_changed


def _capture(ort: Any, probe: Probe) -> None:
    """Keep the model of the session that was last made or run, and its inputs, for replay.py."""
    import numpy

    construct, run = ort.InferenceSession.__init__, ort.InferenceSession.run
    inputs = os.path.join(probe.folder, "inputs.npz")
    setups: dict[int, dict[str, Any]] = {}  # by session
    sessions_made = 0

    def construct_noted(
        session: Any, path_or_bytes: Any, sess_options: Any = None, providers: Any = None, *more: Any, **named: Any
    ) -> None:
        nonlocal sessions_made
        sessions_made += 1
        options = sess_options or ort.SessionOptions()
        setups[id(session)] = setup = {
            "python": sys.executable,
            "model": _keep_model(path_or_bytes, probe.folder, sessions_made),
            "providers": providers,
            "level": options.graph_optimization_level.name,
            "threads": options.intra_op_num_threads,
        }
        probe.note("setup", {**setup, "runs": False})
        construct(session, path_or_bytes, sess_options, providers, *more, **named)

    def run_noted(session: Any, output_names: Any, input_feed: Any, *more: Any, **named: Any) -> Any:
        arrays = {name: value for name, value in input_feed.items() if isinstance(value, numpy.ndarray)}
        numpy.savez(inputs, *arrays.values())  # by place, since a name may be any text
        probe.note("setup", {**setups[id(session)], "runs": True, "inputs": list(arrays)})
        return run(session, output_names, input_feed, *more, **named)

    ort.InferenceSession.__init__, ort.InferenceSession.run = construct_noted, run_noted


def _keep_model(model: Any, folder: str, number: int) -> str:
    if not isinstance(model, bytes):
        shutil.copyfile(model, os.path.join(folder, "model.onnx"))  # the script may remove its file
        return str(os.path.abspath(model))
    path = os.path.join(folder, f"model-{os.getpid()}-{number}.onnx")
    with open(path, "wb") as file:
        file.write(model)
    return path


PATCHES: Patches = {
    "onnxruntime_options": {"onnxruntime": _change_options},
    "onnxruntime_capture": {"onnxruntime": _capture},
}
