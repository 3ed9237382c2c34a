"""The one reader of text: for pastes, for a run's output and for a core's log."""

import codecs
import hashlib
from typing import BinaryIO

from crashtriage.common.errors import UserError
from crashtriage.model.crash import Crash, page_offset
from crashtriage.model.enums import Kind
from crashtriage.text.activity import Progress, progress_before
from crashtriage.text.assemble import Event, assemble, fill_gaps
from crashtriage.text.clean import Lines, clean
from crashtriage.text.context import add_context, earlier_errors, log_tail
from crashtriage.text.hooks import Surroundings, hooks
from crashtriage.text.sift import sift
from crashtriage.text.traces.endings import signal_in_prose
from crashtriage.text.traces.scan import find_passages

MOST_CRASHES = 10_000
_OVERFLOW_NOTE = "This log has more alarming passages than are read; split it to see the crashes in its middle."


def read_text(stream: BinaryIO) -> list[Crash]:
    data, overflowed = sift(stream)
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UserError(
            "this text is UTF-16. Save it as UTF-8, or: iconv -f UTF-16 -t UTF-8 FILE | crashtriage analyze -"
        )
    lines = clean(data.decode("utf-8-sig", errors="replace"))
    text = "\n".join(lines)
    passages = find_passages(lines)
    events = assemble(passages, lines)
    if len(events) > MOST_CRASHES:
        raise UserError(f"this text holds over {MOST_CRASHES:,} crashes. Split it into smaller files.")
    shared = Crash(Kind.CRASH, notes=[_OVERFLOW_NOTE] if overflowed else [])
    crashes = _with_activity(events, lines) or _unfinished(lines, any(passage.is_aside for passage in passages))
    if crashes:
        add_context(shared, lines)
    content = hashlib.sha256(data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").strip()).digest()
    for index, crash in enumerate(crashes):
        # The same text gives the same id, so that reading it again does not count it twice.
        crash.id = hashlib.sha256(content + str(index).encode()).hexdigest()[:16]
        crash.environment = shared.environment
        fill_gaps(crash, shared)
    if len(crashes) == 1 and crashes[0].signal is None and crashes[0].kind in (Kind.CRASH, Kind.INCOMPLETE):
        _trust_the_reporter(crashes[0], text)
    return crashes


def _with_activity(events: list[Event], lines: Lines) -> list[Crash]:
    start = 0
    crashes: dict[object, Crash] = {}
    for event, limit in zip(events, [*(later.start for later in events[1:]), len(lines)], strict=False):
        progress = progress_before(lines, start, event.start)
        if progress.position < 0 and len(events) == 1:
            # The reporter quoted the failure first, and its log after.
            later = progress_before(lines, event.end, len(lines))
            progress = later if later.position >= 0 and not later.done else progress
        _add_progress(event.crash, progress, lines[start : max(event.start, progress.position + 1)], pasted=True)
        if event.crash.process.rank is None:
            event.crash.process.rank = lines.ranks.get(event.start)
        _amend(
            event.crash,
            Surroundings(lines[start : event.start], lines[event.start : event.end], lines[event.end : limit]),
        )
        start = event.end
        crashes.setdefault(_identity(event.crash), event.crash)
    return list(crashes.values())


def _amend(crash: Crash, around: Surroundings) -> None:
    for amend in hooks("amend"):
        amend(crash, around)


def _identity(crash: Crash) -> object:
    """One crash printed twice is one crash, as when every rank prints it or a reply quotes it."""
    frames = tuple((frame.function, page_offset(frame)) for frame in crash.frames)
    python = tuple((frame.file, frame.line) for frame in crash.python_frames)
    failure = crash.assertion.expression if crash.assertion else crash.exception and crash.exception.message
    return (
        (crash.signal, frames, python, failure)
        if frames or python or failure
        else (crash.signal, crash.activity.line, crash.process.pid)
    )


def _unfinished(lines: Lines, has_aside: bool) -> list[Crash]:
    progress = progress_before(lines, 0, len(lines))
    if (progress.position < 0 or progress.done) and not has_aside:
        return []
    crash = Crash(Kind.INCOMPLETE)
    _add_progress(crash, progress, lines, pasted=True)
    _amend(crash, Surroundings(lines, [], []))
    return [crash]


def _trust_the_reporter(crash: Crash, text: str) -> None:
    name = signal_in_prose(text)
    aborts = crash.assertion or crash.exception or crash.abort_message  # whatever the reporter calls it
    if name == "SIGABRT" or (name and not aborts):
        crash.kind, crash.signal = Kind.CRASH, name
        crash.notes.append("The signal is the reporter's word; no program's output in this text shows it.")


def _add_progress(crash: Crash, progress: Progress, before: list[str], pasted: bool) -> None:
    crash.activity = progress.activity
    crash.node = crash.node or progress.node
    crash.earlier_errors = earlier_errors(before)
    # In a paste, the other lines are people talking.
    crash.log_tail = log_tail(before, only_compilers=pasted)


def add_log(crash: Crash, log: BinaryIO, unflushed: bytes = b"", with_stack: bool = False) -> None:
    """Add what its own output says to a crash that was caught directly. `with_stack` takes a printed stack too."""
    lines = clean((sift(log)[0] + b"\n" + unflushed).decode("utf-8-sig", errors="replace"))
    passages = find_passages(lines)
    progress = progress_before(lines, 0, len(lines))
    dumps = {
        index
        for passage in passages
        if passage.crash.kind == Kind.CRASH
        for index in range(passage.start + 1, passage.end)
    }
    last = [event.crash for event in assemble(passages, lines) if event.start > progress.position][-1:]
    if with_stack and last and last[0].signal in (None, crash.signal):
        fill_gaps(crash, last[0])
    elif crash.signal == "SIGABRT":
        # Other processes share the output, so only glibc's own message or the very last lines are this one's.
        last_words = [crash.abort_message] if crash.abort_message else lines[-5:]
        told = (passage.crash.assertion for passage in find_passages(last_words))
        crash.assertion = next(filter(None, told), None)
    own = [line for index, line in enumerate(lines) if index not in dumps and not line.startswith("Extension modules")]
    _add_progress(crash, progress, own, pasted=False)
    _amend(crash, Surroundings(lines, [], []))
    add_context(crash, lines)
