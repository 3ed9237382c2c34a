"""The view that fits one screen, answer first."""

import os
from collections.abc import Iterator

from crashtriage.common.markup import plain, shortened
from crashtriage.common.printable import printable
from crashtriage.diagnosis.sentences import with_commands
from crashtriage.model.case import Case, FrameVerdict
from crashtriage.model.crash import Crash
from crashtriage.model.enums import Basis, Kind
from crashtriage.report import experiments, facts, gpu, hangs
from crashtriage.report.narrative import Narrative, narrate, relevant_mismatches
from crashtriage.report.phrases import fault_sentence, segment_summary, who, work_in_progress
from crashtriage.report.screen import LABEL_WIDTH, Screen
from crashtriage.report.stacks import short_stack
from crashtriage.rules.runtime import listed_versions
from crashtriage.signature.stackless import failure_text, user_frame

Rows = Iterator[tuple[str, str | None]]  # a row with no text is left out
_SCREEN_LINES, _MOST_STACK_LINES = 24, 6


def case_view(case: Case, screen: Screen) -> list[str]:
    def laid_out(*parts: Rows) -> list[str]:
        return [line for rows in parts for label, text in rows if text for line in screen.row(label, text)]

    narrative = narrate(case)
    head = [screen.styled(line, "1;31") for line in screen.wrapped(plain(narrative.headline))]
    answer = laid_out(_failure(case), _model(case.crash), _conclusions(case, narrative))
    context, history = laid_out(_context(case)), laid_out(_history(case))
    room = min(_SCREEN_LINES - len(head + answer + context + history) - 1, _MOST_STACK_LINES)
    return head + answer + context + _stack(case, screen, room) + history


def _failure(case: Case) -> Rows:
    crash = case.crash
    if crash.assertion:
        yield "Assertion", shortened(crash.assertion.text, 300)
    else:
        if crash.exception:
            message = (crash.exception.message or "").partition("\n")[0]
            error = ": ".join(filter(None, (crash.exception.type, message)))
            yield "Real error" if case.diagnosis.hidden_in else "Error", shortened(error, 300)
        yield "Abort", shortened(crash.abort_message or "", 300)
        for earlier in crash.earlier_errors[:1]:
            yield "Earlier", shortened(earlier, 200)
    for mismatch in relevant_mismatches(case)[:1]:
        if mismatch not in failure_text(crash):
            yield "Mismatch", shortened(mismatch, 200)
    yield "Memory", crash.out_of_memory
    for label, text in hangs.rows(case):
        yield label, plain(text)
    if not case.diagnosis.hidden_in:
        yield "Fault", plain(fault_sentence(crash) or "")


def _model(crash: Crash) -> Rows:
    if node := crash.node:
        yield "Node", shortened(plain(facts.node_summary(node)), 240)
        if node.source:
            yield "Source", shortened(f"{os.path.basename(node.source)}  {node.source_text or ''}", 160).strip()
        yield "Fused with", ", ".join(map(os.path.basename, node.other_sources))
        yield "Tensors", plain(facts.tensors(node))
    if node is None or node.suspected:
        yield "Last work", _last_work(crash)
    if crash.segment:
        yield "Segment", plain(segment_summary(crash.segment))
    for label, place in gpu.places(crash):
        yield label, os.path.basename(place)
    if not crash.gpu and (caller := user_frame(crash)):
        yield "Called from", f"{os.path.basename(caller.file)}:{caller.line} in {caller.function}"
    yield "Test", shortened(crash.test or "", 240)


def _last_work(crash: Crash) -> str:
    if work := work_in_progress(crash):
        return plain(work.removeprefix("it was "))
    return shortened(crash.activity.line or "", 160)


def _conclusions(case: Case, narrative: Narrative) -> Rows:
    diagnosis = case.diagnosis
    yield "Tried", experiments.tried(case.crash)
    yield "Ruled out", plain(experiments.ruled_out(case.crash))
    label = "Suspected" if diagnosis.cause.basis is Basis.SUSPECTED else "Cause"
    yield label, plain(" ".join([narrative.cause, *narrative.remarks]))
    yield "Who acts", narrative.owner
    for known in diagnosis.known[:2]:
        yield "Known", plain(facts.known_sentence(known, with_cause=False))
    has_way_out = bool(case.crash.finding and case.crash.finding.way_out)
    labels = ["Way out", "Next", "Next"] if has_way_out else ["Next", "Next"]
    for label, step in zip(labels, with_commands(diagnosis.steps, case.crash), strict=False):
        yield label, plain(step)


def _context(case: Case) -> Rows:
    crash, process = case.crash, case.crash.process
    is_descendant = process.name and process.arguments[1:] != crash.command[1:]
    if is_descendant or process.rank is not None or (crash.kind != Kind.CRASH and process.pid):
        yield "Process", plain(who(crash))
    sizes = [f"{name}={value}" for name, value in crash.settings.items() if "size" in name and "work" not in name]
    yield "Settings", shortened(", ".join(sizes), 160)
    yield "Versions", listed_versions(crash.environment.versions)


def _stack(case: Case, screen: Screen, room: int) -> list[str]:
    if case.diagnosis.hidden_in or gpu.is_late(case.crash) or room <= 0:
        return []
    lines = short_stack(case, 4)[:room]
    if screen.width:
        lines = [shortened(line, max(screen.width - LABEL_WIDTH, 40)) for line in lines]
    return screen.row("Stack", "\n".join(lines)) if lines else []


def _history(case: Case) -> Rows:
    for note in case.crash.notes:
        yield "Note", note
    signature = case.verdict.signature.id
    yield "Signature", f"{signature}, {plain(facts.seen(case))}" if signature else f"none: {case.verdict.basis}"
    for other in case.related[:3]:
        yield "Related", f"{other.crash_id[:8]} {other.signature.title}, score {other.score}: {other.reason}"
    if case.is_stored:
        yield "Issue text", f"crashtriage report {case.crash.id[:8]}"


def explanation(case: Case) -> list[str]:
    verdict = case.verdict
    lines = ["", f"Signed by {verdict.basis}." if verdict.signature.id else f"No signature: {verdict.basis}."]
    if verdict.fates:
        lines.append("A frame that signs is in the id. One that counts only helps to find related crashes.")
    lines += [_explained(index, frame) for index, frame in enumerate(verdict.fates)]
    if not verdict.fates:
        lines += [f"  {printable(feature)}" for feature in verdict.features]
    return lines


def _explained(index: int, frame: FrameVerdict) -> str:
    outcome, reason = "signs", frame.reason
    if not frame.signs:
        outcome = "counts" if frame.meaningful else "skipped"
        reason = reason or "the signature has enough without it"
    line = printable(f"  #{index:<3} {outcome:<8} {shortened(frame.name, 100)}")
    return f"{line}  ({reason})" if reason else line
