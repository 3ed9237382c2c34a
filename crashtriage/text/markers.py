"""What each `log.toml` says: whose log a line belongs to, and what it shows."""

import re
from functools import lru_cache

import msgspec

from crashtriage.model.enums import Component, Phase, Word
from crashtriage.rules.files import RankedRule, Rule, load_from_runtimes
from crashtriage.text.patterns import any_pattern, lazy


class Marker(RankedRule, kw_only=True):
    """A line that shows what a compiler is doing. The first marker with a matching text decides."""

    texts: list[str]
    phase: Phase
    component: Component
    step: str | None = None  # work that is specific enough to sign a crash by
    reader: str | None = None  # one of a runtime's `STEP_READERS`, which reads the layers or the node in the line
    done: bool = False  # after this line, a log that simply ends is healthy


class Markers(Rule):
    """A runtime's `log.toml`."""

    # These are plain texts, which may stand anywhere in a line.
    alarms: list[str] = msgspec.field(default_factory=list)  # in the middle of a long log, their surroundings are kept
    notable_lines: list[str] = msgspec.field(default_factory=list)  # of these, only the line is kept
    chatter: list[str] = msgspec.field(default_factory=list)  # printed by a compiler, but showing no work
    mismatches: list[str] = msgspec.field(default_factory=list)  # warnings that libraries do not fit together
    tags: list[str] = msgspec.field(default_factory=list)  # only the compiler prints them, not who borrows its logger
    unmistakable: list[str] = msgspec.field(default_factory=list)  # a compiler's, even without its logger's prefix
    explanations: list[str] = msgspec.field(default_factory=list)  # warnings that explain a later error
    # These are regular expressions.
    loggers: list[str] = msgspec.field(default_factory=list)  # a prefix, with the severity in its first group
    consequences: list[str] = msgspec.field(default_factory=list)  # errors that only follow from another, or wrap it

    marker: list[Marker] = msgspec.field(default_factory=list)


class Level(Word):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


def _all_markers() -> Markers:
    merged = Markers()
    for markers in load_from_runtimes("log.toml", Markers).values():
        for name in Markers.__struct_fields__:
            getattr(merged, name).extend(getattr(markers, name))
    merged.marker.sort(key=lambda marker: marker.rank)
    return merged


MARKERS = _all_markers()
_LOGGER = any_pattern(MARKERS.loggers)
_CONSEQUENCE = any_pattern(MARKERS.consequences)
_UNMISTAKABLE = lazy("|".join(map(re.escape, MARKERS.unmistakable)))
_PREFIX_REACH, _MESSAGE_REACH = 120, 600


def log_level(line: str) -> Level | None:
    """None for a line that no compiler printed."""
    match = _LOGGER.match(line)
    if match is None:
        return Level.INFO if _UNMISTAKABLE.search(line, 0, _PREFIX_REACH) else None
    return _level_named(match[match.lastindex] if match.lastindex else "")


@lru_cache(maxsize=64)
def _level_named(severity: str) -> Level:
    if severity in ("E", "F", "!") or severity.upper().endswith("ERROR"):
        return Level.ERROR
    return Level.WARNING if severity.startswith("W") else Level.INFO


def marker_for(line: str) -> Marker | None:
    for marker in MARKERS.marker:
        for text in marker.texts:
            if text in line:
                return marker
    return None


def work_marker(line: str) -> Marker | None:
    """Only a compiler's own lines show work, not an error or a person who quotes their words."""
    return marker_for(line) if log_level(line) is Level.INFO else None


def is_consequence(error: str) -> bool:
    return _CONSEQUENCE.search(error, 0, _MESSAGE_REACH) is not None
