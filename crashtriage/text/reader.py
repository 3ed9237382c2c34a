"""The one reader of text: for pastes, for a run's output and for a core's log."""

import codecs
import hashlib
from typing import BinaryIO

from crashtriage.common.errors import UserError
from crashtriage.model.crash import Activity, Crash, page_offset
from crashtriage.model.enums import Kind, Phase
from crashtriage.text.activity import Progress, progress_before
from crashtriage.text.assemble import assemble
from crashtriage.text.clean import Lines, clean
from crashtriage.text.context import add_context, earlier_errors, explanations, log_tail
from crashtriage.text.hooks import Surroundings, hooks
from crashtriage.text.markers import shows_an_ending
from crashtriage.text.merge import Event, fill_gaps, only_follows
from crashtriage.text.sift import sift
from crashtriage.text.traces.endings import add_signal_from_frames, signal_in_prose
from crashtriage.text.traces.passage import Passage
from crashtriage.text.traces.scan import find_passages

MOST_CRASHES = 10_000
_OVERFLOW_NOTE = "This log has more alarming passages than are read; split it to see the crashes in its middle."
_LAST_WORDS, _EXPLANATION_REACH = 5, 30  # lines
_PARTS_OF_A_BUILD = (
    Phase.GRAPH_PASSES, Phase.CALIBRATION, Phase.TACTIC_TIMING, Phase.MYELIN, Phase.ENGINE_GENERATION,
    Phase.SERIALISATION,
)  # fmt: skip


def read_text(stream: BinaryIO) -> list[Crash]:
    data, overflowed = sift(stream)
    lines = clean(data.decode("utf-8-sig", errors="replace"))
    passages = find_passages(lines)
    logged = _logged_errors(passages, lines)
    events = assemble(passages, lines)
    if len(events) > MOST_CRASHES:
        raise UserError(f"this text holds over {MOST_CRASHES:,} crashes. Split it into smaller files.")
    crashes = _with_their_logs(events, lines, logged) or _unfinished(lines, passages, logged)
    if not crashes:
        return []
    shared = Crash(Kind.CRASH)
    add_context(shared, lines)
    content = hashlib.sha256(data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").strip()).digest()
    for index, crash in enumerate(crashes):
        # The same text gives the same id, so that reading it again does not count it twice.
        crash.id = hashlib.sha256(content + str(index).encode()).hexdigest()[:16]
        crash.environment = shared.environment
        fill_gaps(crash, shared)
        if overflowed:
            crash.notes = [*crash.notes, _OVERFLOW_NOTE]
    if len(crashes) == 1 and crashes[0].signal is None and crashes[0].kind in (Kind.CRASH, Kind.INCOMPLETE):
        _trust_the_reporter(crashes[0], "\n".join(lines))
    return crashes


def _logged_errors(passages: list[Passage], lines: list[str]) -> set[str]:
    return {lines[passage.start] for passage in passages if passage.is_logged and not only_follows(passage.crash)}


def _with_their_logs(events: list[Event], lines: Lines, logged: set[str]) -> list[Crash]:
    start = 0
    crashes: dict[object, Crash] = {}
    limits = [*(event.start for event in events[1:]), len(lines)]
    for event, limit in zip(events, limits, strict=False):
        crash = event.crash
        progress = progress_before(lines, start, event.start)
        if progress.position < 0 and len(events) == 1:
            # The reporter quoted the failure first, and its log after.
            later = progress_before(lines, event.end, len(lines))
            progress = later if later.position >= 0 and not later.done else progress
        _add_progress(crash, progress, lines[start : max(event.start, progress.position + 1)], logged, is_pasted=True)
        if crash.exception:
            warnings = explanations(lines[max(event.start - _EXPLANATION_REACH, start) : event.end])
            crash.earlier_errors = list(dict.fromkeys([*crash.earlier_errors, *warnings]))
        if crash.process.rank is None:
            crash.process.rank = lines.ranks.get(event.start)
        add_signal_from_frames(crash)
        if crash.missing_frames > 1:
            crash.notes.append(f"This trace starts at frame {crash.missing_frames}. Paste it from its first frame.")
        _amend(
            crash, Surroundings(lines[start : event.start], lines[event.start : event.end], lines[event.end : limit])
        )
        start = event.end
        crashes.setdefault(_identity(crash), crash)
    return list(crashes.values())


def _amend(crash: Crash, around: Surroundings) -> None:
    for amend in hooks("amend"):
        amend(crash, around)


def _identity(crash: Crash) -> object:
    """One crash printed twice is one crash, as when every rank prints it or a reply quotes it."""
    frames = tuple((frame.function, page_offset(frame)) for frame in crash.frames)
    python = tuple((frame.file, frame.line) for frame in crash.python_frames)
    message = (crash.exception and crash.exception.message) or ""
    failure = crash.assertion.expression if crash.assertion else message.partition("\n")[0]
    if frames or python or failure or crash.gpu:
        return crash.signal, frames, python, failure, repr(crash.gpu)
    return crash.signal, crash.activity.line, crash.process.pid


def _unfinished(lines: Lines, passages: list[Passage], logged: set[str]) -> list[Crash]:
    progress = progress_before(lines, 0, len(lines))
    stops_midway = progress.position >= 0 and not progress.done and not shows_an_ending(lines[progress.position :])
    if not stops_midway and not any(passage.is_aside for passage in passages):
        return []
    crash = Crash(Kind.INCOMPLETE)
    _add_progress(crash, progress, lines, logged, is_pasted=True)
    _amend(crash, Surroundings(lines, [], []))
    return [crash]


def _trust_the_reporter(crash: Crash, text: str) -> None:
    name = signal_in_prose(text)
    aborts = crash.assertion or crash.exception or crash.abort_message  # whatever the reporter calls it
    if name == "SIGABRT" or (name and not aborts):
        crash.kind, crash.signal = Kind.CRASH, name
        crash.notes.append("The signal is the reporter's word; no program's output in this text shows it.")


def _add_progress(crash: Crash, progress: Progress, before: list[str], logged: set[str], is_pasted: bool) -> None:
    if not _knows_better(crash.activity, progress.activity):
        progress.activity.component = progress.activity.component or crash.activity.component
        crash.activity = progress.activity
        if not crash.gpu:  # a GPU's fault is reported late
            crash.node = crash.node or progress.node
    crash.earlier_errors = [*earlier_errors(before, logged), *crash.earlier_errors]
    # In a paste, the other lines are people talking.
    crash.log_tail = log_tail(before, only_compilers=is_pasted)


def _knows_better(own: Activity, logged: Activity) -> bool:
    """A phase from memory or from the error itself is newer than the log's, but may be coarser."""
    if own.phase == Phase.ENGINE_BUILD and logged.phase in _PARTS_OF_A_BUILD:
        return False
    return own.phase not in (None, logged.phase)


def add_log(crash: Crash, log: BinaryIO, unflushed: bytes = b"", with_stack: bool = False) -> None:
    """Add what its own output says to a crash that was caught directly. `with_stack` takes a printed stack too."""
    lines = clean((sift(log)[0] + b"\n" + unflushed).decode("utf-8-sig", errors="replace"))
    passages = find_passages(lines)
    logged = _logged_errors(passages, lines)
    progress = progress_before(lines, 0, len(lines))
    stacks = (passage for passage in passages if passage.crash.kind == Kind.CRASH)
    dumps = {index for passage in stacks for index in range(passage.start + 1, passage.end)}
    recent = [event for event in assemble(passages, lines) if event.start > progress.position]
    if recent and with_stack and recent[-1].crash.signal in (None, crash.signal):
        fill_gaps(crash, recent[-1].crash)
    elif crash.signal == "SIGABRT":
        _add_last_words(crash, lines)
    own = [line for index, line in enumerate(lines) if index not in dumps and not line.startswith("Extension modules")]
    _add_progress(crash, progress, own, logged, is_pasted=False)
    _amend(crash, Surroundings(lines, [], []))
    add_context(crash, lines)


def _add_last_words(crash: Crash, lines: list[str]) -> None:
    """Other processes share the output, so only glibc's own message or the very last lines are this one's."""
    last_words = [crash.abort_message] if crash.abort_message else lines[-_LAST_WORDS:]
    for passage in find_passages(last_words):
        crash.assertion = crash.assertion or passage.crash.assertion
        if passage.is_logged and passage.crash.kind == Kind.CRASH:
            crash.exception = crash.exception or passage.crash.exception
