"""A case in sentences, with what was observed kept apart from what is suspected."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from crashtriage.common.markup import code
from crashtriage.model.case import Case
from crashtriage.model.crash import Crash
from crashtriage.model.enums import Basis, FaultCategory, Kind, Origin, Owner
from crashtriage.report import gpu, hangs
from crashtriage.report.phrases import fault_sentence, segment_summary, who, work_in_progress
from crashtriage.rules.runtime import phase_words
from crashtriage.signature.names import module_stem

_MOST_MISMATCHES = 3
_OWNERS = {
    Owner.USER: "you: the model, its inputs or your own code",
    Owner.ENVIRONMENT: "whoever keeps this machine or environment",
    Owner.UPSTREAM: "the library's maintainers",
    None: "not known yet",
}
_BASES = {
    Basis.EXPERIMENT: "Cause, shown by experiment",
    Basis.OBSERVED: "Cause",
    Basis.KNOWN: "Known cause",
    Basis.SUSPECTED: "Suspected",
}


@dataclass
class Narrative:
    """Templates know this as `diagnosis`."""

    headline: str
    observed: list[str]
    suspected: list[str]  # the cause, unless it was observed or shown, and remarks
    cause_label: str
    cause: str
    owner: str
    remarks: list[str]


def narrate(case: Case) -> Narrative:
    cause, remarks = case.diagnosis.cause, case.diagnosis.remarks
    suspected = [cause.summary, *remarks] if cause.basis in (Basis.SUSPECTED, Basis.KNOWN) else remarks
    crash = case.crash
    failure = gpu.observations(crash, crash.gpu) if crash.gpu else [*_ending(crash), *_failure(crash)]
    observed = [*failure, *_work(case)]
    return Narrative(
        _headline(case), observed, suspected, _BASES[cause.basis], cause.summary, _OWNERS[cause.owner], remarks
    )


def relevant_mismatches(case: Case) -> list[str]:
    """A hidden error is the whole story."""
    return [] if case.diagnosis.hidden_in else case.crash.environment.mismatches[:_MOST_MISMATCHES]


def _headline(case: Case) -> str:
    crash = case.crash
    work = phase_words(case.verdict.phase, crash.activity.component or case.verdict.component)
    if crash.kind == Kind.INCOMPLETE:
        if work:
            return f"The log stops during {work}"
        return "The log stops" if case.verdict.phase else "No crash is shown"
    return f"{_event(case)}, during {work}" if work else _event(case)


def _event(case: Case) -> str:
    crash = case.crash
    if crash.hang:
        return hangs.headline(case)
    if crash.gpu:
        return gpu.headline(crash, crash.gpu)
    if crash.kind == Kind.EXCEPTION:
        return f"{code(crash.exception.type) if crash.exception and crash.exception.type else 'An error'}, not a crash"
    if crash.kind == Kind.KILLED:
        return "Killed by SIGKILL, out of memory" if crash.out_of_memory else "Killed by SIGKILL"
    what = "Hang" if crash.kind == Kind.HANG else crash.signal or "Crash"
    if crash.fault.category == FaultCategory.STACK_OVERFLOW:
        what += " (stack overflow)"
    return what + _place(case)


def _place(case: Case) -> str:
    crash, blame = case.crash, case.verdict.blame
    if case.diagnosis.hidden_in:
        return f" in {case.diagnosis.hidden_in}"
    if blame.function:
        return f" in {code(blame.function, 120)}"
    if blame.module:
        library = code(module_stem(blame.module))
        return f" in stripped {library}" if crash.frames else f" in {library}"
    if crash.activity.step and len(crash.activity.layer_groups) == 2:
        return f" in {code(crash.activity.step)}"
    return f" under {code(crash.python_frames[0].function)}" if crash.python_frames else ""


def _ending(crash: Crash) -> Iterator[str]:
    if crash.kind == Kind.CRASH:
        sentence = f"{who(crash)} got {crash.signal}" if crash.signal else f"{who(crash)} crashed"
        if crash.origin != Origin.TEXT and crash.thread_id not in (None, crash.process.pid):
            sentence += " on a worker thread"
        how = fault_sentence(crash)
        yield f"{sentence}, {how}." if how else f"{sentence}."
    elif crash.hang:
        yield hangs.observation(crash, crash.hang)
    elif crash.kind == Kind.HANG:
        yield f"{who(crash)} was still running when it was examined."
    elif crash.kind == Kind.KILLED:
        yield f"{who(crash)} was killed."
    if crash.out_of_memory:
        yield f"Memory ran out: {code(crash.out_of_memory)}."


def _failure(crash: Crash) -> Iterator[str]:
    if crash.assertion:
        yield f"An internal check failed: {code(crash.assertion.text, 500)}."
        return
    if crash.abort_message:
        yield f"Its last words were {code(crash.abort_message)}."
    if crash.exception:
        state = "raised" if crash.kind == Kind.EXCEPTION else "in flight"
        sentence = f"{code(crash.exception.type or 'An error')} was {state}"
        first_line = (crash.exception.message or "").partition("\n")[0]
        yield f"{sentence}: {code(first_line, 500)}." if first_line else f"{sentence}."


def _work(case: Case) -> Iterator[str]:
    crash = case.crash
    if crash.node and not crash.node.suspected:
        name = f" {code(crash.node.name, 160)}," if crash.node.name else ""
        source = f", from {code(os.path.basename(crash.node.source))}" if crash.node.source else ""
        yield f"The node at hand was{name} {code(crash.node.kind)}{source}."
    elif work := work_in_progress(crash):
        yield f"When the log ends, {work}."
    if crash.segment:
        yield f"It was in segment {segment_summary(crash.segment)}."
    for mismatch in relevant_mismatches(case):
        yield f"A mismatch: {code(mismatch)}."
    if crash.earlier_errors and not crash.assertion:
        yield f"Earlier, the log has {code(crash.earlier_errors[0])}."
