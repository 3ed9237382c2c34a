"""What a compile was doing at a point in its log."""

from dataclasses import dataclass, field

from crashtriage.model.crash import Activity, Node
from crashtriage.text.hooks import hooks
from crashtriage.text.markers import MARKERS, Level, Marker, log_level, marker_for
from crashtriage.text.sift import GAP

_LONGEST_LINE = 2000
_MOST_WRAPPED_LINES = 12
_DANGLING_ENDS = (" with", "Fusing", " on", ":")


@dataclass
class Progress:
    activity: Activity = field(default_factory=Activity)
    position: int = -1  # of the last marker
    done: bool = False
    node: Node | None = None


def progress_before(lines: list[str], start: int, end: int) -> Progress:
    """Read backwards, as phases repeat and only the last one counts."""
    last_work = None
    for index in reversed(range(start, end)):
        line = lines[index]
        if line == GAP:
            break
        if log_level(line) is not Level.INFO:
            continue
        if marker := marker_for(line):
            found = _at_marker(marker, lines[start:end], index - start)
            found.position = index
            found.activity.line = last_work or found.activity.line
            return found
        if last_work is None and not _is_chatter(line):
            last_work = line.strip()[:_LONGEST_LINE]
    # Applications borrow a compiler's logger, so without a marker only its own tag makes a line the compiler's.
    is_compilers = last_work and any(tag in last_work for tag in MARKERS.tags)
    return Progress(Activity(line=last_work if is_compilers else None))


def _is_chatter(line: str) -> bool:
    return len(line.split()) < 3 or any(text in line for text in MARKERS.chatter)


def _at_marker(marker: Marker, lines: list[str], index: int) -> Progress:
    line = _with_continuation(lines, index) if marker.reader else lines[index]
    activity = Activity(marker.phase, line.strip()[:_LONGEST_LINE], marker.component, marker.step)
    found = Progress(activity, done=marker.done)
    for readers in hooks("STEP_READERS"):
        if marker.reader in readers:
            readers[marker.reader](found, line, lines[:index])
    return found


def _with_continuation(lines: list[str], index: int) -> str:
    """An editor may have wrapped a long layer name."""
    line = lines[index]
    for following in lines[index + 1 : index + _MOST_WRAPPED_LINES]:
        is_unclosed = line.count("(") > line.count(")") or line.count("{") > line.count("}")
        dangles = line.endswith(_DANGLING_ENDS) or following.lstrip().startswith("with ")
        if not following or log_level(following) or not (is_unclosed or dangles):
            break
        line += " " + following.strip()
    return line
