"""What each `log.toml` says: whose log a line belongs to, and what it shows."""

import re
from functools import lru_cache

import msgspec

from crashtriage.model.enums import Component, Kind, NodeRuntime, Phase, Word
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


class LoggedError(RankedRule, kw_only=True):
    """An error on one line. The first entry that matches decides.

    The pattern's group `message` is the error. It may also have `expression`, `file` and `line` for a failed check,
    `operator` and `node` for a node of the graph, and `rank`.
    """

    hints: list[str]  # the pattern is tried on lines that have one of these texts
    pattern: str
    type: str
    kind: Kind = Kind.EXCEPTION  # "crash" if the process ends there and then
    signal: str | None = None
    phase: Phase | None = None
    node_runtime: NodeRuntime | None = None
    more_lines: int = 0  # how many of the next lines may belong to the message
    is_final: bool = False  # whatever fails after it only follows from it


class Markers(Rule):
    """A runtime's `log.toml`."""

    # These are plain texts, which may stand anywhere in a line.
    alarms: list[str] = msgspec.field(default_factory=list)  # in the middle of a long log, their surroundings are kept
    notable_lines: list[str] = msgspec.field(default_factory=list)  # of these, only the line is kept
    repeated: list[str] = msgspec.field(default_factory=list)  # of lines that differ only in digits, one is kept
    chatter: list[str] = msgspec.field(default_factory=list)  # printed by a compiler, but showing no work
    noise: list[str] = msgspec.field(default_factory=list)  # not even worth a place among the last lines
    mismatches: list[str] = msgspec.field(default_factory=list)  # warnings that libraries do not fit together
    tags: list[str] = msgspec.field(default_factory=list)  # only the compiler prints them, not who borrows its logger
    unmistakable: list[str] = msgspec.field(default_factory=list)  # a compiler's, even without its logger's prefix
    explanations: list[str] = msgspec.field(default_factory=list)  # warnings that explain a later error
    exceptions: list[str] = msgspec.field(default_factory=list)  # starts of Python types that count with no traceback
    # These are regular expressions.
    loggers: list[str] = msgspec.field(default_factory=list)  # a prefix, with the severity in its first group
    consequences: list[str] = msgspec.field(default_factory=list)  # errors that only follow from another, or wrap it
    wrappers: list[str] = msgspec.field(default_factory=list)  # "Type: words" that stand before the real Python error
    successes: list[str] = msgspec.field(default_factory=list)  # last lines of a program that ended well
    last_words: list[str] = msgspec.field(default_factory=list)  # it was not cut short, though it may have failed

    error: list[LoggedError] = msgspec.field(default_factory=list)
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
    merged.error.sort(key=lambda error: error.rank)
    return merged


MARKERS = _all_markers()
_LOGGER = any_pattern(MARKERS.loggers)
_CONSEQUENCE = any_pattern(MARKERS.consequences)
_SUCCESS = any_pattern(MARKERS.successes)
_LAST_WORDS = any_pattern(MARKERS.last_words)
_UNMISTAKABLE = lazy("|".join(map(re.escape, MARKERS.unmistakable)))
_PREFIX_REACH, _MESSAGE_REACH, _LAST_LINES = 120, 600, 10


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


def shows_success(lines: list[str]) -> bool:
    for line in reversed(lines[-_LAST_LINES:]):
        if _SUCCESS.match(line, 0, _MESSAGE_REACH):
            return True
        if "FAILED" in line:  # GoogleTest lists its failures after the count of what passed
            break
    return False


def shows_an_ending(lines: list[str]) -> bool:
    return shows_success(lines) or any(_LAST_WORDS.search(line, 0, _MESSAGE_REACH) for line in lines[-_LAST_LINES:])
