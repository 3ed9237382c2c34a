"""The labelled facts that the terminal and the issue text both show."""

import re

from crashtriage.model.case import Case, KnownMatch
from crashtriage.model.crash import Crash, Node
from crashtriage.report.markup import code, counted, prose

_NAMES = {
    "torch-tensorrt": "Torch-TensorRT",
    "torch": "PyTorch",
    "tensorrt": "TensorRT",
    "tensorrt-rtx": "TensorRT-RTX",
    "onnxruntime": "ONNX Runtime",
    "onnx": "ONNX",
    "cuda": "CUDA",
    "cudnn": "cuDNN",
    "cublas": "cuBLAS",
    "nccl": "NCCL",
    "driver": "NVIDIA driver",
    "python": "Python",
}
_OF_INTEREST = re.compile(r"lib(torch|c10|nv|tensorrt|cu[a-z]|onnx|stdc\+\+|nccl|[gi]omp|python)")


def tensors(node: Node) -> str:
    return ", ".join(
        code(f"{tensor.name}: {tensor.dtype}{tensor.shape or []} on {tensor.device}") for tensor in node.tensors[:8]
    )


def seen(case: Case) -> str:
    history = case.history
    parts = [
        "seen once" if history.count == 1 else f"seen {history.count} times since {(history.first_seen or '')[:10]}"
    ]
    if history.fixed:
        parts.append(f"{'RETURNED after it was ' * history.returned}marked fixed on {history.fixed[:10]}")
    if history.same_as:
        parts.append(f"counted with {', '.join(map(code, history.same_as[:3]))}")
    return "; ".join(parts + [f"issue {code(history.issue)}"] * bool(history.issue))


def known_sentence(known: KnownMatch, with_cause: bool) -> str:
    sentence = f"{'' if known.certain else 'Only a possibility: '}{prose(known.title)}" + (
        f" ({known.version_note})" if known.version_note else ""
    )
    cause = f" {prose(known.cause)} Evidence for that cause: {known.confidence}." if with_cause else ""
    link = known.link if re.fullmatch(r"https?://[\w./#?=&%-]+", known.link or "") else known.link and code(known.link)
    return f"{sentence}.{cause} {link or ''}".rstrip()


def environment(crash: Crash, asked: list[str]) -> list[tuple[str, str | None]]:
    """What is known, and None for what the tracker asks and only the reporter knows."""
    known = crash.environment
    abi = None if known.cxx11_abi is None else "C++11" if known.cxx11_abi else "pre-C++11"
    rows = {label: known.versions.get(key) for key, label in _NAMES.items()}
    rows |= {"C++ ABI": abi, "GPU": known.gpu, "OS": known.os, "CPU": known.architecture, "Container": known.container}
    if rows["TensorRT-RTX"] and not rows["TensorRT"]:
        del rows["TensorRT"]
    return [(label, value and code(value, 100)) for label, value in rows.items() if value or label in asked]


def model_files(crash: Crash) -> list[str]:
    return [
        f"{code(file.path)}, {counted(file.size, 'byte')}" + (f", SHA-256 {code(file.sha256)}" if file.sha256 else "")
        for file in crash.environment.model_files
    ]


def libraries(crash: Crash) -> list[str]:
    on_stack = {frame.module for frame in crash.frames}
    shown = [
        module
        for module in crash.modules
        if (name := module.path.rpartition("/")[2]) in on_stack or _OF_INTEREST.match(name)
    ]
    return [
        f"{module.path}  {module.build_id or 'no build id'}" + (f"  ({module.problem})" if module.problem else "")
        for module in shown
    ]
