"""The log markers, and whose log a line belongs to."""

import re
from typing import Literal

import msgspec

from crashtriage.model.enums import Component, Phase
from crashtriage.rules.files import RankedRule, Rule, load_from_runtimes


class Marker(RankedRule, kw_only=True):
    """A line that shows what a compiler is doing. The first marker with a matching text decides."""

    texts: list[str]
    phase: Phase
    component: Component
    step: str | None = None  # work that is specific enough to sign a crash by
    layers: Literal["foreign node", "runner", "fusion", "onnx node", "torch node"] | None = None
    done: bool = False  # after this line, a log that simply ends is healthy


class Markers(Rule):
    """A runtime's `log.toml`. All of it is plain text, not patterns."""

    alarms: list[str] = msgspec.field(default_factory=list)  # in the middle of a long log, their surroundings are kept
    notable_lines: list[str] = msgspec.field(default_factory=list)  # of these, only the line is kept
    chatter: list[str] = msgspec.field(default_factory=list)  # printed by a compiler, but showing no work
    mismatches: list[str] = msgspec.field(default_factory=list)  # warnings that libraries do not fit together
    marker: list[Marker] = msgspec.field(default_factory=list)


def _all_markers() -> Markers:
    merged = Markers()
    for markers in load_from_runtimes("log.toml", Markers).values():
        for name in Markers.__struct_fields__:
            getattr(merged, name).extend(getattr(markers, name))
    merged.marker.sort(key=lambda marker: marker.rank)
    return merged


MARKERS = _all_markers()

_LOGGER = re.compile(
    r"\s*(?:\[(?:TRT|TensorRT)\] ?)?(?:\[(?P<letter>[VIWEFX!])\]|(?P<word>VERBOSE|INFO|WARNING"
    r"|(?:INTERNAL_)?ERROR):(?= ))"
    r"(?: \[TRT\])?(?! \[(?:Torch-|TRTorch))"
    r"|.{0,60}?(?P<level>GRAPH|DEBUG|INFO|WARNING|ERROR)[: -]{1,3}\[?(?:Torch-TensorRT|TRTorch|torch_tensorrt|root:)"
    r"|&&&& "
)
# Without its logger's prefix, only a line this distinctive is taken for a compiler's.
_UNMISTAKABLE = re.compile(r"Timing Runner: |Fusion: Fusing |Parsing node: |\[Torch-TensorRT|\[TRT\]")


def log_level(line: str) -> str | None:
    """E for errors, W for warnings and I for the rest; None for a line that no compiler printed."""
    match = _LOGGER.match(line)
    if match is None:
        return "I" if _UNMISTAKABLE.search(line, 0, 120) else None
    level = match["letter"] or match["word"] or match["level"] or "I"
    if match["word"] and not line.lstrip().startswith("["):
        return None
    return "E" if level in ("E", "F", "!") or level.endswith("ERROR") else "W" if level[0] == "W" else "I"


def marker_for(line: str) -> Marker | None:
    for marker in MARKERS.marker:
        for text in marker.texts:
            if text in line:
                return marker
    return None
