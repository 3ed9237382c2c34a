"""Merge the passages about one crash. The first error is its cause, and the later ones only add to that."""

from dataclasses import fields, is_dataclass
from typing import Any

from crashtriage.model.crash import Crash, Frame, Thrown, page_offset
from crashtriage.model.enums import Kind
from crashtriage.text.markers import is_consequence
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import Passage, Trust

_SEVERITY = (Kind.INCOMPLETE, Kind.EXCEPTION, Kind.HANG, Kind.KILLED, Kind.CRASH)
_MERGED_PARTS = ("process", "fault", "activity")
_NOT_WORDS = lazy(r"[\W\d]+")
_MOST_MESSAGE_LINES, _COMPARED_LENGTH = 10, 300


class Event:
    """One crash, and the lines from `start` up to `end` that tell of it."""

    def __init__(self, first: Passage) -> None:
        self.start, self.end, self.crash, self.trust = first.start, first.end, first.crash, first.trust
        self.is_only_logged = first.is_logged
        self._has_logged_error = first.is_logged and not only_follows(first.crash)
        self.takes_the_rest = first.is_final

    def merge(self, passage: Passage) -> None:
        known, new = self.crash, passage.crash
        is_inside = passage.start < self.end
        self.end = max(self.end, passage.end)
        if new.kind == Kind.EXCEPTION and known.kind in (Kind.CRASH, Kind.KILLED) and new.python_frames:
            return  # another process's traceback about this one's death
        if new.signal and known.kind == Kind.EXCEPTION and (only_follows(known) or (passage.epilogue and is_inside)):
            self._drop_the_launchers_error()
        self._merge_errors(passage, is_inside)
        if known.frames and new.frames:
            self._merge_stacks(passage)
        elif new.frames:
            known.missing_frames = new.missing_frames
        self.trust = max(self.trust, passage.trust)
        self.is_only_logged = self.is_only_logged and passage.is_logged
        self.takes_the_rest = self.takes_the_rest or passage.is_final
        known.kind = max(known.kind, new.kind, key=_SEVERITY.index)
        fill_gaps(known, new)

    def _drop_the_launchers_error(self) -> None:
        if self.crash.exception and not self._has_logged_error:
            if self.crash.exception.message:
                self.crash.earlier_errors.append(error_text(self.crash).partition("\n")[0])
            self.crash.exception, self.crash.assertion, self.crash.python_frames = None, None, []

    def _merge_errors(self, passage: Passage, is_inside: bool) -> None:
        known, new = self.crash, passage.crash
        if not (new.exception or new.assertion):
            return
        if only_follows(new):
            if known.exception or known.assertion or known.signal:
                new.exception, new.assertion = None, None
            return
        # A runtime's own reader knows an error better than the traceback that quotes it.
        is_better = is_inside and passage.is_logged and not self._has_logged_error
        self._has_logged_error = self._has_logged_error or passage.is_logged
        if only_follows(known) or is_better or _repeats_with_its_site(known, new):
            known.exception, known.assertion = new.exception, new.assertion
            known.python_frames = new.python_frames or known.python_frames
        elif new.assertion and new.kind == Kind.CRASH and known.kind != Kind.CRASH:
            known.assertion = new.assertion
        elif known.exception and new.exception:
            add_later_error(known.exception, new.exception)
            new.assertion = None

    def _merge_stacks(self, passage: Passage) -> None:
        known, new = self.crash, passage.crash
        if self.takes_the_rest and passage.trust <= max(self.trust, Trust.THROW_SITE):
            return
        if (passage.trust, _named(new.frames)) > (self.trust, _named(known.frames)):
            known.frames, new.frames, known.missing_frames = new.frames, known.frames, new.missing_frames
        modules = {page_offset(frame): frame.module for frame in new.frames if page_offset(frame) is not None}
        for frame in known.frames:
            frame.module = frame.module or modules.get(page_offset(frame))


def _repeats_with_its_site(known: Crash, new: Crash) -> bool:
    said = known.exception and known.exception.message
    return bool(said and new.exception and new.assertion and not known.assertion and said in new.assertion.text)


def _named(frames: list[Frame]) -> int:
    return sum(frame.function is not None for frame in frames)


def error_text(crash: Crash) -> str:
    thrown = crash.exception
    return f"{thrown.type}: {thrown.message or ''}" if thrown else ""


def only_follows(crash: Crash) -> bool:
    """True if its error only follows from another one, or wraps it."""
    if crash.exception is None:
        return crash.assertion is not None and is_consequence(crash.assertion.text)
    return is_consequence(error_text(crash).partition("\n")[0])


def add_later_error(first: Thrown, later: Thrown) -> None:
    """A later error often names the node or the size, so it becomes a further line of the first."""
    if not later.message or (first.message or "").count("\n") >= _MOST_MESSAGE_LINES:
        return
    if not first.message:
        first.type, first.message = first.type or later.type, later.message
        return
    told = _NOT_WORDS.sub("", first.message)
    words = _NOT_WORDS.sub("", later.message.partition("\n")[0][:_COMPARED_LENGTH])
    if words not in told:
        first.message += f"\n{later.message}" if later.type == first.type else f"\n{later.type}: {later.message}"


def fill_gaps(known: Any, new: Any) -> None:
    """Give a dataclass what it lacks from another."""
    for field in fields(known):
        mine, theirs = getattr(known, field.name), getattr(new, field.name)
        if mine is None or mine == [] or mine == {}:
            setattr(known, field.name, theirs)
        elif field.name in _MERGED_PARTS and is_dataclass(theirs):
            fill_gaps(mine, theirs)
