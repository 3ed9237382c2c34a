"""What a compile was doing at a point in its log."""

import re
from dataclasses import dataclass, field

from crashtriage.model.crash import Activity, Layer, Node
from crashtriage.text.layers import Model
from crashtriage.text.markers import MARKERS, Marker, log_level, marker_for
from crashtriage.text.sift import GAP

_RUNNING = re.compile(r"Running: (\w+)(?: on (.*))?")
_RUNNER = re.compile(r"Timing Runner: (.*) \((\w+)[^()]*\)$")
_FX_NODE = re.compile(r"Converting node (\S+) \(kind: ([\w.]+)")
_IR_NODE = re.compile(r"%[^=]{0,500}= (\w+::\w+).*")
_SOURCE_COMMENT = re.compile(r" # (\S+:\d+:\d+)")
_LONGEST_LINE = 2000


@dataclass
class Progress:
    activity: Activity = field(default_factory=Activity)
    position: int = -1  # of the last marker
    done: bool = False
    node: Node | None = None


def progress_before(lines: list[str], start: int, end: int) -> Progress:
    """Read backwards, as phases repeat and only the last one counts."""
    found = Progress()
    for index in range(end - 1, start - 1, -1):
        line = lines[index]
        if line == GAP:
            break
        if log_level(line) != "I":
            continue
        marker = marker_for(line)
        line = _with_continuation(lines, index, end) if marker and marker.layers else line
        if found.activity.line is None and (marker or not _is_chatter(line)):
            found.activity.line = line.strip()[:_LONGEST_LINE]
        if marker:
            found.position, found.done = index, marker.done
            _describe(found, marker, line, lines[start:index])
            break
    # Applications borrow TensorRT's logger, so without a marker only its own tag makes a line a compiler's.
    if found.position < 0 and not re.search(r"\[(TRT|TensorRT)\]|orch.[Tt]ensor", found.activity.line or ""):
        found.activity.line = None
    return found


def _is_chatter(line: str) -> bool:
    return line.startswith("&&&&") or len(line.split()) < 3 or any(text in line for text in MARKERS.chatter)


def _with_continuation(lines: list[str], index: int, end: int) -> str:
    """An editor may have wrapped a long layer name."""
    line = lines[index]
    for following in lines[index + 1 : min(end, index + 12)]:
        unfinished = line.count("(") > line.count(")") or line.count("{") > line.count("}")
        dangling = line.endswith((" with", "Fusing", " on", "Runner:", "Fusion:")) or following.lstrip().startswith(
            "with "
        )
        if not following or log_level(following) or not (unfinished or dangling):
            break
        line += " " + following.strip()
    return line


def _describe(found: Progress, marker: Marker, line: str, earlier: list[str]) -> None:
    activity = found.activity
    activity.phase, activity.component, activity.step = marker.phase, marker.component, marker.step
    if marker.layers is None:
        return
    if marker.layers == "torch node":
        found.node = node_in(line)
        activity.layer_groups = [[Layer(found.node.ir or found.node.kind, found.node.kind)]] if found.node else []
        return
    model = Model([*earlier, line])
    if marker.layers == "fusion":
        _describe_fusion(activity, line, model)
    elif marker.layers == "foreign node":
        activity.layer_groups = [model.flatten(line)]
    elif marker.layers == "runner" and (match := _RUNNER.search(line)):
        activity.step, activity.layer_groups = f"timing {match[2]}", [model.flatten(match[1])]
    elif marker.layers == "onnx node":
        activity.layer_groups = [[model.layer(line.partition("Parsing node: ")[2].rpartition(" [")[0])]]


def _describe_fusion(activity: Activity, line: str, model: Model) -> None:
    if match := _RUNNING.search(line):
        activity.step, sides = match[1], [match[2] or ""]
    else:
        before, _, fused = line.partition("Fusing ")
        activity.step, sides = re.sub(r"\W", "", before.rstrip().rpartition(" ")[2]) or None, fused.split(" with ")[:2]
        activity.step = activity.step if before.endswith(": ") else "layer fusion"
    activity.layer_groups = [layers for side in sides if (layers := model.flatten(side))]


def node_in(line: str) -> Node | None:
    if match := _FX_NODE.search(line):
        return Node(match[2], match[1])
    if match := _IR_NODE.match(line, max(line.find("%"), 0)):
        source = _SOURCE_COMMENT.search(line)
        return Node(
            match[1], match[0].partition(" # ")[0].removesuffix(" (ctx.AddLayer)"), source[1] if source else None
        )
    return None
