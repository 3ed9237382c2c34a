"""What to do next, and where to report it."""

import shlex
from typing import NamedTuple
from urllib.parse import urlencode

from crashtriage.model.case import Case
from crashtriage.model.enums import Kind
from crashtriage.report.diagnosis import Diagnosis
from crashtriage.report.markup import code, prose

_REPOSITORIES = {"torch-tensorrt": "pytorch/TensorRT", "tensorrt": "NVIDIA/TensorRT", "pytorch": "pytorch/pytorch"}
SHRINK = "Shrink the model"
_TENSORRT = ("tensorrt", "tensorrt-fusion", "myelin", "onnx-parser")


class Tracker(NamedTuple):
    template: str
    reason: str

    @property
    def repository(self) -> str | None:
        return _REPOSITORIES.get(self.template)

    def search_link(self, signature: str) -> str:
        return f"https://github.com/{self.repository}/issues?{urlencode({'q': f'is:issue {signature}'})}"

    def new_issue_link(self, title: str) -> str:
        return f"https://github.com/{self.repository}/issues/new?{urlencode({'title': title})}"


def choose_tracker(case: Case) -> Tracker:
    crash, component = case.crash, case.verdict.component
    callers = " ".join([*(fate.name for fate in case.verdict.fates), *(frame.file for frame in crash.python_frames)])
    if component in _TENSORRT:
        return Tracker("tensorrt", "the failure is inside TensorRT")
    if component == "torch-tensorrt":
        return Tracker("torch-tensorrt", "the failure is inside Torch-TensorRT")
    if "torch_tensorrt" in callers or crash.activity.component == "torch-tensorrt":
        return Tracker("torch-tensorrt", "it happened under a Torch-TensorRT compile")
    if component in ("torch", "torch-jit"):
        return Tracker("pytorch", "the failure is inside libtorch")
    return Tracker("generic", "the failure is in none of Torch-TensorRT, TensorRT and libtorch")


def command_line(case: Case, model_as: str | None = None) -> str:
    """Placeholders are in capitals, so the line can be typed as it stands once they are filled in."""
    words = case.crash.command or ["YOUR_COMMAND"]
    model = _onnx_model(case)
    quoted = [shlex.quote(word.replace(model, model_as) if model and model_as else word) for word in words]
    # The shell must still see a home folder's tilde.
    return " ".join(
        f"~/{shlex.quote(word[2:])}" if word.startswith("~/") else text
        for word, text in zip(words, quoted, strict=True)
    )


def _onnx_model(case: Case) -> str | None:
    return next((word.rpartition("=")[2] for word in case.crash.command if word.endswith(".onnx")), None)


def next_steps(case: Case, diagnosis: Diagnosis) -> list[str]:
    crash, steps = case.crash, []
    rerun = f"crashtriage run -- {command_line(case)}"
    if diagnosis.masked and crash.exception:
        place = f" at {code(crash.node.source.rpartition('/')[2])}" if crash.node and crash.node.source else ""
        steps.append(f"Mend the error above{place}: the crash only hides it.")
    elif diagnosis.masked:
        steps.append(f"Recover the hidden error, with its node and source line: {code(rerun, 1000)}")
    if diagnosis.freed_weights:
        steps.append("Keep every array that backs a `trt.Weights` alive until `build_serialized_network` returns.")
    if diagnosis.mismatches:
        steps.append("Make the mismatched libraries agree, or retry in NVIDIA's container.")
    steps += [prose(known.fix) for known in case.known if known.certain and known.fix and not diagnosis.masked]
    if crash.kind == Kind.KILLED:
        steps.append(
            "Give it more memory, or compile with smaller shapes."
            if crash.out_of_memory
            else "Find the sender: a scheduler's time limit, or `dmesg | grep -i kill`."
        )
    if crash.kind == Kind.EXCEPTION and case.verdict.component == "torch-tensorrt":
        steps.append(
            "Run the scripted model on the same inputs without Torch-TensorRT. If it fails too, the model is at fault."
        )
    if not diagnosis.likely_users:
        steps += _narrowing_steps(case, diagnosis, rerun)
    return steps


def _narrowing_steps(case: Case, diagnosis: Diagnosis, rerun: str) -> list[str]:
    crash, component, steps = case.crash, case.verdict.component, []
    if (
        crash.origin == "text"
        and not crash.frames
        and crash.kind in (Kind.CRASH, Kind.INCOMPLETE)
        and not diagnosis.masked
    ):
        steps.append(f"Get the native stack: {code(rerun, 1000)}")
    if component in (*_TENSORRT, "torch-tensorrt") and crash.activity.phase is None and crash.kind != Kind.EXCEPTION:
        steps.append(f"Find the pass and the layer: {code(rerun.replace(' run ', ' run --verbose-compile ', 1), 1000)}")
    if crash.activity.step == "applying min_block_size":
        steps.append("As a control, compile with `min_block_size=1`.")
    if crash.node and crash.activity.phase == "conversion":
        steps.append(
            f"Work around it by leaving that operator to Torch: {code(f'torch_executed_ops=[{crash.node.kind!r}]')}"
        )
    if component in _TENSORRT and (model := _onnx_model(case)):
        shrink = f"crashtriage reduce {shlex.quote(model)} --output small.onnx -- {command_line(case, '{}')}"
        steps.append(f"{SHRINK}: {code(shrink, 1000)}")
    elif component in _TENSORRT and crash.activity.layer_groups:
        steps.append(SHRINK + ": `crashtriage reduce MODEL.onnx --output small.onnx -- trtexec --onnx={} --verbose`")
    if crash.node and component == "torch" and crash.kind == Kind.CRASH:
        steps.append(
            f"Check that the memory behind the inputs of {code(crash.node.kind)} is still valid, as with "
            f"`from_blob` or `frombuffer`."
        )
    in_compiler = component in (*_TENSORRT, "torch-tensorrt") or (
        component.startswith("torch") and crash.kind != Kind.EXCEPTION
    )
    if in_compiler and not diagnosis.masked and not any(known.certain for known in case.known):
        steps.append("Retry on the latest release, and say how that went.")
    return steps
