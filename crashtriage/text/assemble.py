"""Decide which passages of a text tell of the same crash."""

from crashtriage.model.crash import Crash
from crashtriage.model.enums import Kind, Phase
from crashtriage.text.markers import shows_success, work_marker
from crashtriage.text.merge import Event, only_follows
from crashtriage.text.same_stack import is_same_stack
from crashtriage.text.traces.passage import Passage, Trust

_ADJACENT, _SHUTDOWN, _NEARBY, _LOG_REACH = 6, 30, 80, 200  # lines


def assemble(passages: list[Passage], lines: list[str]) -> list[Event]:
    events: list[Event] = []
    for passage in passages:
        if passage.is_aside:
            continue
        if events and _belongs(events[-1], passage, lines[events[-1].end : passage.start]):
            events[-1].merge(passage)
        else:
            events.append(Event(passage))
    followers: list[Event | None] = [*events[1:], None]
    told = [
        event for event, following in zip(events, followers, strict=False) if not _survived(event, following, lines)
    ]
    # A heading often quotes the last line of the trace below it.
    detailed = {event.crash.signal for event in told if event.crash.frames or event.crash.python_frames}
    return [event for event in told if not (event.crash.signal in detailed and _is_bare(event, lines))]


def _shows_work(lines: list[str]) -> bool:
    return any(map(work_marker, lines))


def _shows_an_end(lines: list[str]) -> bool:
    """A builder also prints its statistics after it has failed, so those are no end."""
    markers = filter(None, map(work_marker, lines))
    return any(marker.done and marker.phase != Phase.SERIALISATION for marker in markers)


def _is_bare(event: Event, lines: list[str]) -> bool:
    crash = event.crash
    if crash.frames or crash.python_frames or crash.assertion or crash.exception or crash.fault.module or crash.gpu:
        return False
    return not _shows_work(lines[max(event.start - _LOG_REACH, 0) : event.start])


def _survived(event: Event, following: Event | None, lines: list[str]) -> bool:
    """An error that the program outlived is only an earlier error."""
    if event.crash.kind != Kind.EXCEPTION or event.crash.gpu:
        return False
    if following and following.crash.kind in (Kind.CRASH, Kind.KILLED):
        return True
    after = lines[event.end : following.start if following else None]
    markers = list(filter(None, map(work_marker, after)))
    if following and markers and event.is_only_logged:
        return True
    return any(marker.done for marker in markers) or shows_success(after)


def _belongs(event: Event, passage: Passage, between: list[str]) -> bool:
    known, new = event.crash, passage.crash
    if known.gpu or new.gpu:
        return False  # the passages about a GPU's fault come gathered
    if event.takes_the_rest and not _shows_work(between):
        return True
    if known.frames and new.frames:
        return is_same_stack(known.frames, new.frames, event.trust == passage.trust != Trust.HANDLER)
    if known.signal and new.signal and known.signal != new.signal:
        # A launcher kills the ranks that are left.
        return new.signal == "SIGKILL" and passage.epilogue and not _shows_work(between)
    if known.fault.module and new.fault.module:
        return known.fault == new.fault and not known.process.pid
    return _follows_on(event, passage, between)


def _follows_on(event: Event, passage: Passage, between: list[str]) -> bool:
    known, new = event.crash, passage.crash
    if only_follows(new) and (new.kind == Kind.EXCEPTION or event.is_only_logged):
        return not _shows_an_end(between)
    if _shows_work(between):
        # The reporter ran it again under a debugger.
        return bool(known.signal and new.frames and not known.frames and passage.trust == Trust.DEBUGGER)
    return _is_same_failure(event, passage, len(between))


def _is_same_failure(event: Event, passage: Passage, distance: int) -> bool:
    known, new = event.crash, passage.crash
    if only_follows(known):
        return True
    if known.assertion and new.assertion and known.kind == new.kind == Kind.CRASH:
        return known.assertion.expression == new.assertion.expression
    if known.python_frames and new.python_frames and known.kind == new.kind:
        return _is_same_place(known, new)
    if known.kind == Kind.EXCEPTION and new.kind != Kind.EXCEPTION and known.python_frames:
        # A process often aborts as it shuts down after an error, and its launcher says so some lines later.
        return distance <= (_SHUTDOWN if new.signal == "SIGABRT" else _ADJACENT) and (
            passage.epilogue or passage.start < event.end
        )
    return distance <= _NEARBY or not event.is_only_logged or passage.is_logged


def _is_same_place(known: Crash, new: Crash) -> bool:
    if known.python_frames[0] == new.python_frames[0]:
        return True
    # Several processes tell of one error, each from its own place.
    return bool(known.exception and known.exception.message and known.exception == new.exception)
