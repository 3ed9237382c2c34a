"""The log markers, and whose log a line belongs to."""

import re
from pathlib import Path
from typing import Literal

from crashtriage.common.rule_files import Rule, load_rules
from crashtriage.model.enums import Component, Phase


class Marker(Rule):
    texts: list[str]
    phase: Phase
    component: Component
    step: str | None = None
    layers: Literal["foreign node", "runner", "fusion", "onnx node", "torch node"] | None = None
    done: bool = False


class Markers(Rule):
    alarms: frozenset[str]
    notable_lines: list[str]
    chatter: list[str]
    mismatches: list[str]
    marker: list[Marker]


MARKERS = load_rules(Path(__file__).with_name("markers.toml"), Markers)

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
