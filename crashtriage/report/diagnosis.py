"""The answer in plain sentences, with what was observed kept apart from what is suspected."""

import os
from dataclasses import dataclass, field

from crashtriage.model.case import Case
from crashtriage.model.enums import Kind
from crashtriage.report.markup import code
from crashtriage.report.phrases import fault_sentence, segment_summary, who, work_in_progress
from crashtriage.signature.names import module_stem

_PRODUCTS = {
    "torch-tensorrt": "Torch-TensorRT",
    "tensorrt": "TensorRT",
    "tensorrt-fusion": "TensorRT",
    "onnx-parser": "ONNX",
}
_TORCH_TENSORRT_PHASES = ("lowering", "partitioning", "shape analysis", "conversion")
_SHAPE_WORDS = ("shape", "size", "dimension", "channels", "out of range", "dtype", "scalar type", "same device")


@dataclass
class Diagnosis:
    headline: str
    observed: list[str] = field(default_factory=list)
    suspected: list[str] = field(default_factory=list)
    masked: bool = False  # the crash hides an ordinary error
    mismatches: list[str] = field(default_factory=list)  # those that may bear on it
    freed_weights: bool = False
    likely_users: bool = False


def _during(case: Case) -> str:
    phase = case.verdict.phase
    if phase in (None, "finished", "runtime"):
        return ""
    if phase == "myelin":
        return ", during Myelin's compilation"
    product = (
        "Torch-TensorRT"
        if phase in _TORCH_TENSORRT_PHASES
        else _PRODUCTS.get(case.crash.activity.component or "", "ONNX")
    )
    return f", during {product} {phase}"


def _place(case: Case) -> str:
    blame = case.verdict.blame
    if blame.function:
        return f" in {code(blame.function, 120)}"
    if blame.module:
        return f" in {'stripped ' * bool(case.crash.frames)}{code(module_stem(blame.module))}"
    if case.verdict.component == "tensorrt-fusion" and case.crash.activity.step:
        return f" in {code(case.crash.activity.step)}"
    return f" under {code(case.crash.python_frames[0].function)}" if case.crash.python_frames else ""


def _headline(case: Case, masked: bool) -> str:
    crash = case.crash
    if crash.kind == Kind.EXCEPTION:
        return f"{code(crash.exception.type if crash.exception else 'An error')}, not a crash{_during(case)}"
    if crash.kind == Kind.INCOMPLETE:
        return "The log stops" + _during(case).lstrip(",") if case.verdict.phase else "No crash is shown"
    if crash.kind == Kind.KILLED:
        return "Killed by SIGKILL" + (", out of memory" if crash.out_of_memory else "") + _during(case)
    what = "Hang" if crash.kind == Kind.HANG else crash.signal or "Crash"
    what += " (stack overflow)" if crash.fault.category == "stack overflow" else ""
    return what + (" in libtorch's error reporter" if masked else _place(case)) + _during(case)


def _observe(case: Case, mismatches: list[str]) -> list[str]:
    crash, observed = case.crash, []
    if crash.kind == Kind.CRASH:
        on_worker = crash.origin != "text" and crash.thread_id not in (None, crash.process.pid)
        worker = " on a worker thread" if on_worker else ""
        how = fault_sentence(crash)
        observed.append(
            f"{who(crash)} {f'got {crash.signal}' if crash.signal else 'crashed'}{worker}{f', {how}' if how else ''}."
        )
    elif crash.kind in (Kind.HANG, Kind.KILLED):
        observed.append(
            f"{who(crash)} {'was still running when it was stopped' if crash.kind == Kind.HANG else 'was killed'}."
        )
    if crash.out_of_memory:
        observed.append(f"Memory ran out: {code(crash.out_of_memory)}.")
    if crash.assertion:
        observed.append(f"An internal check failed: {code(crash.assertion.text, 500)}.")
    elif crash.abort_message:
        observed.append(f"Its last words were {code(crash.abort_message)}.")
    if crash.exception and not crash.assertion:
        message = f": {code(crash.exception.message.partition(chr(10))[0], 500)}" if crash.exception.message else ""
        observed.append(
            f"{code(crash.exception.type)} was {'raised' if crash.kind == 'exception' else 'in flight'}{message}."
        )
    if crash.node:
        source = f", from {code(os.path.basename(crash.node.source))}" if crash.node.source else ""
        observed.append(f"The node at hand was {code(crash.node.kind)}{source}.")
    elif work := work_in_progress(crash):
        observed.append(f"When the log ends, {work}.")
    if crash.segment:
        observed.append(f"It was in segment {segment_summary(crash.segment)}.")
    observed += [f"A mismatch: {code(mismatch)}." for mismatch in mismatches]
    if crash.earlier_errors and not crash.assertion:
        observed.append(f"Earlier, the log has {code(crash.earlier_errors[0])}.")
    return observed


def _has_freed_weights(case: Case) -> bool:
    """TensorRT only keeps pointers to the weights of a network that is built by hand. Its parsers own theirs."""
    crash = case.crash
    modules = {module_stem(module.path.rpartition("/")[2]) for module in crash.modules}
    by_hand = modules & {"tensorrt", "tensorrt_rtx"} and "libtorchtrt" not in modules
    words = " ".join([*crash.command, *crash.log_tail, *(frame.file for frame in crash.python_frames)]).lower()
    in_builder = case.verdict.component == "tensorrt" and not case.verdict.blame.function
    is_building = crash.activity.phase not in ("parsing", "serialisation", "finished", "runtime")
    # A large array that is freed goes back to the kernel, so reading it faults far from null.
    gone = crash.fault.category in ("unmapped", "protected") and (crash.fault.address or 0) >> 40
    return bool(by_hand and in_builder and is_building and gone and "onnx" not in words)


def diagnose(case: Case) -> Diagnosis:
    crash, names = case.crash, [fate.name for fate in case.verdict.fates[:6]]
    masked = any(name.endswith("InterpreterStateImpl::handleError") for name in names) and crash.kind == Kind.CRASH
    mismatches = [] if masked else crash.environment.mismatches[:3]  # the hidden error is the whole story
    found = Diagnosis(
        _headline(case, masked),
        _observe(case, mismatches),
        masked=masked,
        mismatches=mismatches,
        freed_weights=_has_freed_weights(case),
    )
    message = (crash.exception and crash.exception.message) or ""
    if masked and message:
        found.likely_users = any(word in message.lower() for word in _SHAPE_WORDS)
        found.suspected.append(
            "The crash only hides that error: an operator raised it, and libtorch crashed while writing its traceback."
        )
    elif masked:
        found.suspected.append(
            "An earlier error is hidden: an operator raised it, and libtorch crashed while writing its traceback."
        )
    if masked and crash.segment and crash.segment.input_count == 0:
        found.suspected.append("A segment with no inputs is legal, and is not the cause.")
    if found.freed_weights:
        found.likely_users = True
        found.suspected.append(
            "The builder read memory that is gone. Most often, weights were freed before the build ended."
        )
    if crash.activity.step == "applying min_block_size":
        found.suspected.append(
            "The last node in the log only ends a list, and is no suspect. "
            "The crash came in the unlogged work after it."
        )
    if not masked and (crash.abort_message or "").startswith(
        ("free()", "malloc", "double free", "corrupted", "munmap", "realloc")
    ):
        found.suspected.append(
            "The heap was corrupted earlier, so the stack shows where that was noticed, not where it was done."
        )
    if mismatches:
        found.suspected.append("Mismatched libraries often cause such failures.")
    return found
