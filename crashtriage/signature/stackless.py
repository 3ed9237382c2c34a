"""What a crash is signed by when it has no meaningful native frame."""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from crashtriage.model.crash import Crash, PythonFrame
from crashtriage.model.enums import Kind
from crashtriage.signature.names import normalise

_PARTICULARS = re.compile(
    r"\{ForeignNode\[.*|'[^']{0,300}'|\"[^\"]{0,300}\"|\[[-\d, ]*\]|\S*/\S+|\b0x[0-9a-f]+|\w*\d[\w.]*"
)
_INSTALLED = re.compile(
    r"[/\\](?:site|dist)-packages[/\\]|[/\\]lib[/\\]python[\d.]+[/\\]|^<frozen|/(?=(?:torch|torch_tensorrt)/(?:\w+/)*_\w*\.py)"
)
_CALL_PLUMBING = (
    "_call_impl",
    "_wrapped_call_impl",
    "<listcomp>",
    "<dictcomp>",
    "<setcomp>",
    "import_module",
)
_PYTHON_DEPTH = 3


class Evidence(NamedTuple):
    basis: str
    tokens: list[str]
    title: str


def generalised(message: str) -> str:
    """Without the names, numbers and paths that differ between two runs into one bug."""
    return " ".join(_PARTICULARS.sub("_", message.partition("\n")[0][:500]).split())


def failure_text(crash: Crash) -> str:
    thrown = f"{crash.exception.type} {crash.exception.message}" if crash.exception else ""
    return f"{thrown} {crash.assertion.text if crash.assertion else ''}"


def is_installed(frame: PythonFrame) -> bool:
    return _INSTALLED.search(frame.file) is not None


def _assertion(crash: Crash) -> Evidence | None:
    failed = crash.assertion
    if failed is None:
        return None
    file, function = (
        os.path.basename(failed.file or ""),
        normalise(failed.function or "").base.partition("::__lambda")[0],
    )
    expression = (
        generalised(failed.expression or "") if "Error (" in (failed.expression or "") else failed.expression or ""
    )
    expression = re.sub(r"\s+|\([^()]* vs\. .*", "", expression)
    title = f"{failed.expression or 'assertion'} in {file}" if file else failed.expression or "assertion"
    return Evidence("the assertion's site", [file, function, expression], title)


def _exception(crash: Crash) -> Evidence | None:
    thrown = crash.exception
    if thrown is None or not thrown.message or thrown.message in (thrown.type, "std::exception"):
        return None
    if "nullptr failed" in thrown.message or (crash.kind == Kind.CRASH and crash.signal not in (None, "SIGABRT")):
        return None
    raised_in = [_python_token(frame) for frame in crash.python_frames[:1]]
    tokens = [generalised(thrown.message), thrown.type or "", *([crash.node.kind] if crash.node else raised_in)]
    return Evidence("the error's type and wording", tokens, thrown.message.partition("\n")[0])


def _layers(crash: Crash) -> Evidence | None:
    activity = crash.activity
    sides = [sorted({layer.op for layer in group if layer.op}) for group in activity.layer_groups]
    if not activity.step or not any(sides) or crash.kind == Kind.EXCEPTION:
        return None
    spelled = ["+".join(side) or "?" for side in sides]
    return Evidence(
        "the compiler's step and its operators",
        [activity.step, *spelled],
        f"{activity.step} ({' with '.join(spelled)})",
    )


def _python_token(frame: PythonFrame) -> str:
    # A library's lines move with its releases; the user's tell two faults in one function apart.
    if is_installed(frame):
        return f"{_INSTALLED.split(frame.file)[-1]}:{frame.function}"
    return f"{os.path.basename(frame.file)}:{frame.function}:{frame.line}"


def _python(crash: Crash) -> Evidence | None:
    frames = [
        frame
        for frame in crash.python_frames
        if frame.function not in _CALL_PLUMBING and not frame.file.startswith("<frozen")
    ][:_PYTHON_DEPTH]
    users = next((index for index, frame in enumerate(frames) if not is_installed(frame)), len(frames))
    tokens = list(dict.fromkeys(_python_token(frame) for frame in frames[: users + 1]))
    if frames and frames[0].file in ("<string>", "<stdin>"):
        # Every `python -c` program has this one frame.
        if "-c" not in crash.process.arguments:
            return None
        tokens += crash.process.arguments[crash.process.arguments.index("-c") + 1 :][:1]
    if not tokens:
        return None
    detail = crash.signal or (crash.exception and crash.exception.type) or ""
    return Evidence(
        "the Python frames", [*tokens, detail], f"{frames[0].function} ({os.path.basename(frames[0].file)})"
    )


def _step(crash: Crash) -> Evidence | None:
    activity = crash.activity
    if (
        not activity.step
        or activity.layer_groups
        or activity.component in ("myelin", "tensorrt-fusion")
        or crash.kind == Kind.EXCEPTION
    ):
        return None
    return Evidence("the compiler's step", [activity.step], f"{activity.phase}, {activity.step}")


_IN_ORDER: tuple[Callable[[Crash], Evidence | None], ...] = (_assertion, _exception, _layers, _python, _step)


def all_evidence(crash: Crash) -> list[Evidence]:
    """The most telling first."""
    return [found for source in _IN_ORDER if (found := source(crash))]
