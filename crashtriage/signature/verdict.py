"""From evidence to signature, blame and component. A pure function, so strangers get the same answers."""

import os

from crashtriage.model.case import Blame, Signature, Verdict
from crashtriage.model.crash import Crash
from crashtriage.model.enums import Kind, Phase
from crashtriage.rules.folders import runtime_modules
from crashtriage.signature.components import find_component, find_phase
from crashtriage.signature.evidence import ASSERTION, NATIVE_FRAMES, Evidence, signature_id
from crashtriage.signature.kernels import OPERATOR_PREFIX
from crashtriage.signature.names import module_stem
from crashtriage.signature.stack import StackReading, read_stack
from crashtriage.signature.stackless import all_evidence, headline, is_thrown, user_frame

_LONGEST_TITLE, _LONGEST_LEAD = 100, 30
_MOST_FEATURES, _LONGEST_FEATURE = 16, 200
_TOO_THIN = "too little to tell this bug from others"
_LEADS = {
    Kind.HANG: "Hang",
    Kind.INCOMPLETE: "Log ends",
    Kind.EXCEPTION: "Error",
    Kind.CRASH: "Crash",
    Kind.KILLED: "Killed",
    Kind.RUNNING: "Running",
}
# These are hashed, so they never change.
_FAMILIES = {Kind.HANG: "hang", Kind.INCOMPLETE: "incomplete"}
_OVERFLOW, _DELIBERATE, _FAULT = "overflow", "deliberate", ""


def triage(crash: Crash) -> Verdict:
    stack = read_stack(crash)
    stack.blame.module = stack.blame.module or crash.fault.module
    phase = find_phase(crash, stack)
    special = _runtimes_evidence(crash, stack)
    stackless = all_evidence(crash)
    evidence = special or _native_evidence(crash, stack) or next(iter(stackless), None)
    if evidence is None or crash.kind == Kind.KILLED:
        signature, basis = Signature(None, _thin_title(crash, stack, phase)), _TOO_THIN
    else:
        signature, basis = _signature(crash, evidence, stack), evidence.scheme.words
    verdict = Verdict(signature, find_component(crash, stack), stack.blame, phase, basis, stack.fates)
    verdict.features = stack.features or [token for found in stackless for token in found.tokens]
    if special:
        _overrule_the_stack(verdict, special)
    elif stack.is_shared:
        verdict.site = _site(crash)
    # Unrelated errors share their type.
    telling = [
        feature for feature in verdict.features if feature and feature != (crash.exception and crash.exception.type)
    ]
    verdict.features = [feature[:_LONGEST_FEATURE] for feature in telling[:_MOST_FEATURES]]
    return verdict


def _runtimes_evidence(crash: Crash, stack: StackReading) -> Evidence | None:
    for module in runtime_modules("signing"):
        evidence: Evidence | None = module.evidence(crash, stack)
        if evidence:
            return evidence
    return None


def _native_evidence(crash: Crash, stack: StackReading) -> Evidence | None:
    if not stack.tokens or _check_is_the_site(crash, stack):
        return None
    thrown = crash.exception
    if thrown and thrown.message and is_thrown(crash) and (crash.kind == Kind.EXCEPTION or not stack.blame.function):
        return Evidence(NATIVE_FRAMES._replace(joint=": "), stack.tokens, headline(thrown.message))
    title = _where(stack)
    if stack.tokens[-1].startswith(OPERATOR_PREFIX):
        title += f" ({stack.tokens[-1]})"
    return Evidence(NATIVE_FRAMES, stack.tokens, title)


def _check_is_the_site(crash: Crash, stack: StackReading) -> bool:
    """A failed check that was thrown has one id, whether or not its stack is printed or has names."""
    if crash.assertion is None or not is_thrown(crash):
        return False
    if crash.kind == Kind.EXCEPTION and not stack.blame.function:
        return True
    return crash.assertion.text in ((crash.exception and crash.exception.message) or "")


def _overrule_the_stack(verdict: Verdict, evidence: Evidence) -> None:
    verdict.component = evidence.component or verdict.component
    if evidence.stack_is_innocent:
        verdict.blame, verdict.features = Blame(), []
    if evidence.function:
        verdict.blame.function, verdict.features = evidence.function, []
    verdict.features = list(dict.fromkeys([*evidence.tokens, *verdict.features]))
    for frame in verdict.fates:
        frame.signs = frame.name in evidence.tokens


def _site(crash: Crash) -> str:
    """It leaves the line out, because an attempt at a fix moves lines."""
    caller = user_frame(crash)
    place = f"{os.path.basename(caller.file)}:{caller.function}" if caller else crash.process.name
    return f"{crash.fault.category or ''} {place or ''}"


def _where(stack: StackReading) -> str:
    near = f"code near {stack.functions[0]}" if stack.functions else "unknown code"
    return stack.blame.function or module_stem(stack.blame.module or "") or near


def _lead(crash: Crash, stack: StackReading) -> str:
    if stack.is_overflow:
        return "Stack overflow"
    thrown = (crash.exception and crash.exception.type) or ""
    return crash.signal or (thrown.rpartition(".")[2] if len(thrown) > _LONGEST_LEAD else thrown) or _LEADS[crash.kind]


def _thin_title(crash: Crash, stack: StackReading, phase: Phase | None) -> str:
    title = _lead(crash, stack)
    if crash.out_of_memory:
        title += ", out of memory"
    if crash.exception and crash.exception.message and not stack.blame.function:
        title += (": " if is_thrown(crash) else " after ") + headline(crash.exception.message)
    elif crash.assertion and not stack.blame.function:
        title += f": {crash.assertion.expression}"
    elif stack.blame.function or stack.blame.module:
        title += f" in {_where(stack)}"
    elif phase:
        title += f" during {phase}"
    return _shortened(title)


def _signature(crash: Crash, evidence: Evidence, stack: StackReading) -> Signature:
    title = _shortened((evidence.lead or _lead(crash, stack)) + evidence.scheme.joint + evidence.title)
    if not evidence.tokens:
        return Signature(None, title)
    family = _family(crash, stack, evidence) if evidence.family is None else evidence.family
    return Signature(signature_id(evidence, family), title)


def _family(crash: Crash, stack: StackReading, evidence: Evidence) -> str:
    """The signal is left out, since a bare backtrace has none. But a hang at the same place is another bug."""
    if crash.kind in _FAMILIES:
        return _FAMILIES[crash.kind]
    if stack.is_overflow:
        return _OVERFLOW
    # A failed check has one id, whether or not its stack was printed.
    return _DELIBERATE if stack.is_deliberate and evidence.scheme != ASSERTION else _FAULT


def _shortened(title: str) -> str:
    title = " ".join(title.split())
    return title if len(title) <= _LONGEST_TITLE else title[: _LONGEST_TITLE - 3] + "..."
