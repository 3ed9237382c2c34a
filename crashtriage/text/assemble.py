"""Decide which passages of a text tell of the same crash, and merge them."""

from dataclasses import dataclass, fields, is_dataclass
from itertools import islice
from typing import Any

from crashtriage.model.crash import Crash, Frame, page_offset
from crashtriage.model.enums import Kind
from crashtriage.text.markers import is_consequence, work_marker
from crashtriage.text.traces.passage import Passage, Trust

_SEVERITY = ("incomplete", "exception", "hang", "killed", "crash")
_ADJACENT = 6  # lines


@dataclass
class Event:
    start: int
    end: int
    crash: Crash
    trust: Trust


def assemble(passages: list[Passage], lines: list[str]) -> list[Event]:
    events: list[Event] = []
    for passage in passages:
        if passage.is_aside:
            continue
        if events and _belongs(events[-1], passage, lines):
            _merge(events[-1], passage)
        else:
            events.append(Event(passage.start, passage.end, passage.crash, passage.trust))
    told = [
        event
        for event, following in zip(events, [*events[1:], None], strict=False)
        if event.crash.kind != Kind.EXCEPTION or not _survived(event, following, lines)
    ]
    # A heading often quotes the last line of the trace below it.
    detailed = {event.crash.signal for event in told if event.crash.frames or event.crash.python_frames}
    return [event for event in told if not (_is_bare(event, lines) and event.crash.signal in detailed)]


def work_between(lines: list[str], start: int, end: int) -> bool:
    return any(map(work_marker, lines[start:end]))


def _is_bare(event: Event, lines: list[str]) -> bool:
    crash = event.crash
    has_detail = crash.frames or crash.python_frames or crash.assertion or crash.exception or crash.fault.module
    return not has_detail and not work_between(lines, max(event.start - 200, 0), event.start)


def _survived(event: Event, following: Event | None, lines: list[str]) -> bool:
    """An error that the program outlived is only an earlier error."""
    if following and following.crash.kind in (Kind.CRASH, Kind.KILLED):
        return True
    after = map(work_marker, lines[event.end : following.start if following else None])
    return any(marker and marker.done for marker in after)


def _same_stack(first: list[Frame], second: list[Frame], same_tool: bool) -> bool:
    """Two printings of one stack agree frame by frame, after the frames of a handler or of a throw."""

    def agree(one: Frame, other: Frame) -> bool:
        if page_offset(one) is not None and page_offset(other) is not None:
            return page_offset(one) == page_offset(other)
        return one.function is not None and one.function.partition("(")[0] == (other.function or "").partition("(")[0]

    one, other = (
        [frame for frame in frames[:40] if not frame.inlined and not frame.handler] for frames in (first, second)
    )
    if same_tool:  # different crashes share their callers, so nothing may be passed over
        return all(map(agree, one, other))
    for longer, shorter in ((one, other), (other, one)):
        for skipped, own in ((skipped, own) for skipped in range(min(12, len(longer))) for own in range(3)):
            pairs = list(islice(zip(longer[skipped:], shorter[own:], strict=False), 12))
            enough = len(pairs) >= 3 or (pairs and skipped == own == 0)
            if enough and (skipped != own or not own) and all(agree(*pair) for pair in pairs):
                return True
    return False


def _belongs(event: Event, passage: Passage, lines: list[str]) -> bool:
    known, new = event.crash, passage.crash
    if known.frames and new.frames:
        return _same_stack(known.frames, new.frames, event.trust == passage.trust != Trust.HANDLER)
    if known.signal and new.signal and known.signal != new.signal:
        # A launcher kills the ranks that are left.
        return new.signal == "SIGKILL" and passage.epilogue and not work_between(lines, event.end, passage.start)
    if known.fault.module and new.fault.module:
        return False
    if work_between(lines, event.end, passage.start):
        # The reporter ran it again under a debugger.
        return bool(known.signal and new.frames and not known.frames and passage.trust == Trust.DEBUGGER)
    if known.assertion and new.assertion and "crash" in (known.kind, new.kind):
        return known.assertion.expression == new.assertion.expression or known.kind != new.kind
    if known.python_frames and new.python_frames and known.kind == new.kind:
        return known.python_frames[0] == new.python_frames[0] or (new.kind == Kind.EXCEPTION and _is_launchers(new))
    if known.kind == Kind.EXCEPTION and new.kind != Kind.EXCEPTION and known.python_frames:
        return passage.start - event.end <= _ADJACENT and passage.epilogue
    return True


def _is_launchers(crash: Crash) -> bool:
    name = (crash.exception and crash.exception.type) or ""
    return name.endswith(("ChildFailedError", "ProcessExitedException", "ProcessRaisedException", "CalledProcessError"))


def _merge(event: Event, passage: Passage) -> None:
    known, new = event.crash, passage.crash
    event.end = max(event.end, passage.end)
    if new.kind == Kind.EXCEPTION and known.kind in (Kind.CRASH, Kind.KILLED) and new.python_frames:
        return  # another process's traceback about this one's death
    if (
        passage.epilogue
        and known.kind == Kind.EXCEPTION
        and passage.start < event.end
        and known.python_frames
        and new.signal
    ):
        known.exception, known.python_frames = None, []  # the traceback was the launcher's
    if _is_launchers(known) and new.signal:
        known.exception, known.python_frames = None, []
    if known.assertion and new.assertion and new.kind == Kind.CRASH:
        known.assertion = new.assertion
    if known.exception and new.exception and is_consequence(known.exception.message or ""):
        known.exception = new.exception
    if known.frames and new.frames:
        if (passage.trust, _named(new.frames)) > (event.trust, _named(known.frames)):
            known.frames, new.frames = new.frames, known.frames
        _lend_modules(known.frames, new.frames)
    event.trust = max(event.trust, passage.trust)
    kind = max(known.kind, new.kind, key=_SEVERITY.index)
    fill_gaps(known, new)
    known.kind = kind


def _named(frames: list[Frame]) -> int:
    return sum(frame.function is not None for frame in frames)


def _lend_modules(frames: list[Frame], other_printing: list[Frame]) -> None:
    modules = {page_offset(frame): frame.module for frame in other_printing if page_offset(frame) is not None}
    for frame in frames:
        frame.module = frame.module or modules.get(page_offset(frame))


def fill_gaps(known: Any, new: Any) -> None:
    """Give a dataclass what it lacks from another."""
    for field in fields(known):
        mine, theirs = getattr(known, field.name), getattr(new, field.name)
        if mine is None or mine == [] or mine == {}:
            setattr(known, field.name, theirs)
        elif field.name in ("process", "fault") and is_dataclass(mine):
            fill_gaps(mine, theirs)
