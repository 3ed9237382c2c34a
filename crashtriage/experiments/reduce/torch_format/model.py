"""PyTorch's two formats, for a reduction."""

import shutil
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from crashtriage.common.errors import UserError
from crashtriage.experiments.reduce.formats import MOST_VALUES_IN_SCRIPT, Constant
from crashtriage.experiments.reduce.graph import Cut, Feed, Graph, Operator
from crashtriage.experiments.reduce.interpreter import users_python
from crashtriage.experiments.reduce.request import PLACEHOLDER, Request
from crashtriage.experiments.reduce.torch_format.client import Worker, WorkerFailure
from crashtriage.experiments.reduce.torch_format.endings import endings
from crashtriage.model.crash import Crash
from crashtriage.model.enums import Kind

_RUNNING_GRAPH = "<eval_with_key>"  # the file name of an FX graph's code
_LONGEST_STEP = 1800  # seconds for the worker to answer


class TorchModel:
    def __init__(self, request: Request, workspace: Path) -> None:
        self._is_exported = _is_exported(request.model)
        # TorchScript files hold no example inputs, so a command cannot adapt to new ones.
        self.feeds = list(Feed) if self._is_exported else [Feed.STORED, Feed.OLD_INPUTS]
        self.weight_files: list[str] = []
        python = users_python(request)
        self.python = self.script_python = python.start
        self._folder = workspace / "worker"
        (self._folder / "for-the-script").mkdir(parents=True)
        name = "model.pt2" if self._is_exported else "model.ts"
        copy = self._folder / "for-the-script" / request.model.name
        settings = {
            "model": str(shutil.copyfile(request.model, self._folder / name)),
            "copy": str(copy),
            "script": [word.replace(PLACEHOLDER, str(copy)) for word in python.arguments],
            "inputs": str(self._folder / "inputs.pt"),
            "most_values": MOST_VALUES_IN_SCRIPT,
            "seconds": _LONGEST_STEP,
        }
        self._worker = Worker(python.start, settings, request.injected, self._folder / "log")
        try:
            self._worker.ask("load")
        except WorkerFailure as failure:
            self.close()
            raise UserError(
                f"{' '.join(python.start)} cannot load {request.model} for cutting: {failure} "
                "If that is not the Python with your torch, name the right one with --python."
            ) from failure

    def _must(self, method: str, **arguments: Any) -> Any:
        try:
            return self._worker.ask(method, **arguments)
        except WorkerFailure as failure:
            raise UserError(f"torch failed while the model was cut: {failure} Add --verbose for more.") from failure

    def write_harmless(self, path: Path) -> None:
        self._must("write_harmless", path=str(path))

    def graph(self, crash: Crash, run: Callable[[Path], object]) -> Graph:
        with suppress(WorkerFailure):
            self._record_inputs(crash, run)
        described = self._must("describe")
        graph = Graph([Operator(**fields) for fields in described["operators"]], described["inputs"], {})
        if not graph.operators:
            raise UserError("the model has no operators to cut. Report it as it is.")
        graph.uncuttable = set(described["uncuttable"])
        # For these, TorchScript runs the whole model, which may crash or hang.
        if self._is_exported or crash.kind != Kind.HANG:
            with suppress(WorkerFailure):
                graph.types = self._worker.ask("types")
        return graph

    def _record_inputs(self, crash: Crash, run: Callable[[Path], object]) -> None:
        """The values that flow into a cut are computed from the inputs of the call that crashes."""
        if not self._is_exported:
            recorder = self._folder / "recorder.ts"
            self._worker.ask("write_recorder", path=str(recorder))
            run(recorder)
        elif crash.kind != Kind.HANG and any(frame.file.startswith(_RUNNING_GRAPH) for frame in crash.python_frames):
            self._worker.ask("watch_script")

    def write(self, cut: Cut, path: Path) -> bool:
        try:
            self._worker.ask("write", cut=_plain(cut), path=str(path))
        except WorkerFailure:
            return False
        return True

    def listing(self, cut: Cut) -> list[str]:
        return list(self._must("listing", cut=_plain(cut)))

    def constants(self, cut: Cut) -> list[Constant]:
        return [Constant(**fields) for fields in self._must("constants", cut=_plain(cut))]

    def write_shareable(self, cut: Cut, real: list[str], path: Path) -> str | None:
        try:
            return str(self._worker.ask("write_shareable", cut=_plain(cut), real=real, path=str(path)))
        except WorkerFailure:
            return None

    def endings(self, crash: Crash) -> list[str]:
        return endings(crash, self._is_exported)

    def close(self) -> None:
        self._worker.close()


def _plain(cut: Cut) -> dict[str, Any]:
    fields = asdict(cut)
    fields["adds_inputs"] = fields.pop("feed") is Feed.NEW_INPUTS and bool(cut.loose)
    return fields


def _is_exported(model: Path) -> bool:
    """As opposed to TorchScript."""
    try:
        with zipfile.ZipFile(model) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile as error:
        raise UserError(f"{model} is a damaged zip file: {error}. Save the model again.") from error
    if any(name.endswith(("/models/model.json", "serialized_exported_program.json")) for name in names):
        return True
    if any(name.endswith("/constants.pkl") for name in names):
        return False
    raise UserError(
        f"{model} holds no graph, as is so for a checkpoint or an AOTInductor package. "
        "Save the model with torch.export.save or torch.jit.save."
    )
