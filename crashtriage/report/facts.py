"""The labelled facts that the terminal and the issue text both show."""

import re

from crashtriage.common.markup import code, counted, prose
from crashtriage.model.case import Case, History, KnownMatch
from crashtriage.model.crash import Crash, Node, TensorInfo
from crashtriage.rules.runtime import PRODUCTS

_MOST_TENSORS = 8
_PLAIN_LINK = re.compile(r"https?://[\w./#?=&%-]+")
_OF_INTEREST = re.compile(r"lib(torch|c10|nv|tensorrt|cu[a-z]|onnx|stdc\+\+|nccl|[gi]omp|python)")


def tensors(node: Node) -> str:
    """Those with a problem come first."""
    ordered = sorted(node.tensors, key=lambda tensor: not tensor.problem)
    return ", ".join(map(_tensor, ordered[:_MOST_TENSORS]))


def _tensor(tensor: TensorInfo) -> str:
    text = f"{tensor.dtype}{tensor.shape or []} on {tensor.device}"
    if tensor.name:
        text = f"{tensor.name}: {text}"
    return f"{code(text)} ({prose(tensor.problem)})" if tensor.problem else code(text)


def node_summary(node: Node) -> str:
    """A named node by its name, operator and module, and any other by its line of IR."""
    summary = f"{code(node.name, 160)}, {code(node.kind, 160)}" if node.name else code(node.ir or node.kind)
    if node.module:
        summary += f", in module {code(node.module, 120)}"
    if node.suspected:
        summary += " (only a suspicion: it was found in memory near the crash)"
    return summary


def seen(case: Case) -> str:
    history = case.history
    parts = [
        "seen once" if history.count == 1 else f"seen {history.count} times since {(history.first_seen or '')[:10]}"
    ]
    if history.fixed:
        parts.append(_since_the_fix(history, history.fixed))
    if history.same_as:
        parts.append(f"counted with {', '.join(map(code, history.same_as[:3]))}")
    if history.issue:
        parts.append(f"issue {code(history.issue)}")
    return "; ".join(parts)


def _since_the_fix(history: History, fixed: str) -> str:
    marked = f"marked fixed on {fixed[:10]}"
    if history.returned:
        return f"RETURNED after it was {marked}"
    return f"{marked}, and since seen only from other code" if (history.last_seen or "") > fixed else marked


def known_sentence(known: KnownMatch, with_cause: bool) -> str:
    sentence = prose(known.title) if known.certain else f"Only a possibility: {prose(known.title)}"
    if known.version_note:
        sentence += f" ({prose(known.version_note)})"
    sentence += "."
    if with_cause and not known.certain:
        sentence += f" {prose(known.cause)}"
    if with_cause:
        sentence += f" Evidence for its cause: {known.confidence}."
    if known.link:
        sentence += f" {known.link if _PLAIN_LINK.fullmatch(known.link) else code(known.link)}"
    return sentence


def environment(crash: Crash, asked: list[str]) -> list[tuple[str, str | None]]:
    """What is known, and None for what the tracker asks and only the reporter knows."""
    known = crash.environment
    abi = {True: "C++11", False: "pre-C++11", None: None}[known.cxx11_abi]
    rows = {product.label: known.versions.get(product.name) for product in PRODUCTS}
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
