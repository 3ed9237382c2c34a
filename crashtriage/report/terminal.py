"""The view that fits one screen, answer first."""

import os
from collections.abc import Iterator

from crashtriage.common.printable import printable
from crashtriage.model.case import Case
from crashtriage.model.enums import Kind
from crashtriage.report import facts
from crashtriage.report.advice import next_steps
from crashtriage.report.diagnosis import Diagnosis, diagnose
from crashtriage.report.markup import plain, shortened
from crashtriage.report.phrases import fault_sentence, segment_summary, user_frame, who, work_in_progress
from crashtriage.report.screen import LABEL_WIDTH, Screen
from crashtriage.report.stacks import short_stack

_SCREEN_LINES = 24


def _evidence(case: Case, diagnosis: Diagnosis) -> Iterator[tuple[str, str | None]]:
    crash, node = case.crash, case.crash.node
    if crash.exception and not crash.assertion:
        message = (crash.exception.message or "").partition("\n")[0]
        yield (
            "Real error" if diagnosis.masked else "Error",
            shortened(f"{crash.exception.type}: {message}".removesuffix(": "), 300),
        )
    yield (
        "Assertion" if crash.assertion else "Abort",
        shortened(crash.assertion.text if crash.assertion else crash.abort_message or "", 300),
    )
    yield from (("Mismatch", shortened(line, 200)) for line in diagnosis.mismatches[:1])
    yield (
        "Earlier error",
        shortened(crash.earlier_errors[0], 200) if crash.earlier_errors and not crash.assertion else None,
    )
    yield "Memory", crash.out_of_memory
    if node:
        yield "Node", shortened(node.ir or node.kind, 160)
        yield (
            "Source",
            node.source and shortened(f"{os.path.basename(node.source)}  {node.source_text or ''}", 160).strip(),
        )
        yield "Tensors", plain(facts.tensors(node))
    elif work := work_in_progress(crash):
        yield "Last work", plain(work.removeprefix("it was "))
    elif crash.activity.line:
        yield "Last work", shortened(crash.activity.line, 160)
    yield "Segment", segment_summary(crash.segment) if crash.segment else None
    caller = user_frame(crash)
    yield "Called from", f"{os.path.basename(caller.file)}:{caller.line} in {caller.function}" if caller else None
    yield "Fault", None if diagnosis.masked else fault_sentence(crash)
    is_descendant = crash.process.arguments[1:] != crash.command[1:] and crash.process.name
    yield (
        "Process",
        plain(who(crash))
        if is_descendant or crash.process.rank is not None or (crash.kind != Kind.CRASH and crash.process.pid)
        else None,
    )
    yield (
        "Settings",
        shortened(
            ", ".join(
                f"{name}={value}" for name, value in crash.settings.items() if "size" in name and "work" not in name
            ),
            160,
        ),
    )
    versions = crash.environment.versions
    yield (
        "Versions",
        ", ".join(
            f"{name} {versions[name]}"
            for name in ("torch", "torch-tensorrt", "tensorrt", "tensorrt-rtx")
            if name in versions
        ),
    )


def _conclusions(case: Case, diagnosis: Diagnosis) -> Iterator[tuple[str, str | None]]:
    yield "Suspected", plain(" ".join(diagnosis.suspected))
    signature = case.verdict.signature.id
    yield "Signature", f"{signature}, {plain(facts.seen(case))}" if signature else f"none: {case.verdict.basis}"
    yield from (
        ("Known", plain(facts.known_sentence(known, with_cause=False)).replace("\\", "")) for known in case.known[:2]
    )
    yield from (
        ("Related", f"{other.crash_id[:8]} {other.signature.title}, score {other.score}: {other.reason}")
        for other in case.related[:3]
    )
    yield from (("Note", note) for note in case.crash.notes)
    yield from (("Next", plain(step)) for step in next_steps(case, diagnosis)[:2])
    yield "Issue text", f"crashtriage report {case.crash.id[:8]}"


def case_view(case: Case, screen: Screen) -> list[str]:
    diagnosis = diagnose(case)
    head = [screen.styled(line, "1;31") for line in screen.wrapped(plain(diagnosis.headline))]
    evidence, conclusions = (
        [line for label, text in rows if text for line in screen.row(label, text)]
        for rows in (_evidence(case, diagnosis), _conclusions(case, diagnosis))
    )
    room = min(_SCREEN_LINES - len(head + evidence + conclusions) - 1, 0 if diagnosis.masked else 6)
    stack = [
        shortened(line, max(screen.width - LABEL_WIDTH, 40)) if screen.width else line
        for line in short_stack(case, 4)[: max(room, 0)]
    ]
    return head + evidence + (screen.row("Stack", "\n".join(stack)) if stack else []) + conclusions


def explanation(case: Case) -> list[str]:
    verdict = case.verdict
    lines = ["", f"Signed by {verdict.basis}." if verdict.signature.id else f"No signature: {verdict.basis}."]
    for index, fate in enumerate(verdict.fates):
        outcome = "signs" if fate.signs else "counts" if fate.meaningful else "skipped"
        reason = fate.reason or ("" if fate.signs else "the signature has enough without it")
        lines.append(
            printable(f"  #{index:<3} {outcome:<8} {shortened(fate.name, 100)}") + (f"  ({reason})" if reason else "")
        )
    return lines if verdict.fates else [*lines, *(f"  {printable(feature)}" for feature in verdict.features)]
