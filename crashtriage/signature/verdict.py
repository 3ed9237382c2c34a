"""From evidence to signature, blame and component. A pure function, so strangers get the same answers."""

import hashlib

from crashtriage.model.case import Signature, Verdict
from crashtriage.model.crash import Crash
from crashtriage.model.enums import Kind
from crashtriage.signature.names import module_stem
from crashtriage.signature.rules import RULES, phase_of
from crashtriage.signature.stack import StackReading, read_stack
from crashtriage.signature.stackless import Evidence, all_evidence, failure_text

_LONGEST_TITLE = 100
_MOST_FEATURES = 16
_LEADS = {"hang": "Hang", "incomplete": "Log ends", "exception": "Error", "crash": "Crash", "killed": "Killed"}


def triage(crash: Crash) -> Verdict:
    stack = read_stack(crash)
    stack.blame.module = stack.blame.module or crash.fault.module
    others = all_evidence(crash)
    native = [Evidence("the native frames", stack.tokens, _where(stack))] if stack.tokens else []
    evidence = next(iter(native or others), None) if crash.kind != Kind.KILLED else None
    phase = crash.activity.phase or next(filter(None, (phase_of(fate.name) for fate in stack.fates)), None)
    verdict = Verdict(_signature(crash, evidence, stack, phase), _component(crash, stack), stack.blame, phase)
    verdict.basis = evidence.basis if evidence else "too little to tell this bug from others"
    verdict.fates = stack.fates
    features = stack.features or [token for found in others for token in found.tokens if token]
    verdict.features = [feature[:200] for feature in features[:_MOST_FEATURES]]
    return verdict


def _where(stack: StackReading) -> str:
    return stack.blame.function or module_stem(stack.blame.module or "") or "unknown code"


def _signature(crash: Crash, evidence: Evidence | None, stack: StackReading, phase: str | None) -> Signature:
    lead = crash.signal or (crash.exception.type if crash.exception else None) or _LEADS[crash.kind]
    lead = "Stack overflow" if stack.is_overflow else lead
    if evidence is None:
        place = (
            f" in {_where(stack)}"
            if stack.blame.function or stack.blame.module
            else f" during {phase}"
            if phase
            else ""
        )
        return Signature(None, _shortened(lead + (", out of memory" if crash.out_of_memory else "") + place))
    # The signal is left out, since a bare backtrace has none. A hang at the same place is another bug.
    manner = "overflow" if stack.is_overflow else "deliberate" if stack.is_deliberate else ""
    family = crash.kind if crash.kind in (Kind.HANG, Kind.INCOMPLETE) else manner
    digest = hashlib.sha256("\0".join([evidence.basis, family, *evidence.tokens]).encode(errors="replace")).hexdigest()
    joint = ": " if evidence.basis.startswith(("the assertion", "the error")) else " in "
    operator = f" ({evidence.tokens[-1]})" if evidence.tokens[-1].startswith("aten::") and stack.tokens else ""
    return Signature(f"ct{RULES.version}-{digest[:12]}", _shortened(lead + joint + evidence.title + operator))


def _shortened(title: str) -> str:
    title = " ".join(title.split())
    return title if len(title) <= _LONGEST_TITLE else title[: _LONGEST_TITLE - 3] + "..."


def _component(crash: Crash, stack: StackReading) -> str:
    if (crash.signal or "").startswith("CUDA"):
        return "cuda"
    module = module_stem(stack.blame.module) if stack.blame.module else None
    # The blamed frame decides. Its callers only help where it is nameless or has no module.
    functions = stack.functions[:1] if stack.blame.function and module else stack.functions
    for candidates in ([stack.blame.function] if stack.blame.function else [], functions):
        for rule in RULES.component if candidates or not stack.blame.function else ():
            if any(rule.matches(name, None) for name in candidates) or (
                (candidates or not functions) and rule.matches(None, module)
            ):
                return _refined(rule.name, crash, stack)
    return _from_words(crash, stack) or "other"


def _refined(component: str, crash: Crash, stack: StackReading) -> str:
    """Myelin is inside TensorRT's stripped library, and only its assertions show that."""
    inner = _named_in_failure(crash) if component == "tensorrt" and not stack.blame.function else None
    return inner if inner in ("myelin", "onnx-parser") else component


def _named_in_failure(crash: Crash) -> str | None:
    text = failure_text(crash).lower()
    return next((rule.name for rule in RULES.component if any(part in text for part in rule.texts)), None)


def _from_words(crash: Crash, stack: StackReading) -> str | None:
    if stack.tokens:
        return None
    files = " ".join(frame.file for frame in crash.python_frames)
    by_package = "torch-tensorrt" if "/torch_tensorrt/" in files else "python" if files else None
    return _named_in_failure(crash) or crash.activity.component or by_package
