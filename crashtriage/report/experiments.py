"""The experiments of `investigate`, laid out."""

from crashtriage.common.markup import plain, shortened
from crashtriage.model.crash import Crash

_MOST_LINES, _LONGEST_LINE = 11, 160


def tried(crash: Crash) -> str:
    """One a line. A long search loses its early steps."""
    lines = [shortened(plain(f"{row.change}: {row.outcome}"), _LONGEST_LINE) for row in crash.experiments]
    if len(lines) > _MOST_LINES:
        left_out = len(lines) - _MOST_LINES + 1
        lines[1 : 1 + left_out] = [f"{left_out} more, which the issue text lists"]
    return "\n".join(lines)


def ruled_out(crash: Crash) -> str:
    """Empty once there is a finding."""
    causes = [] if crash.finding else [row.rules_out for row in crash.experiments if row.rules_out]
    return "; ".join(dict.fromkeys(causes))


def table(crash: Crash) -> str:
    lines = ["| Run with | Outcome | What that shows |", "|---|---|---|"]
    for row in crash.experiments:
        # A bar would end the cell, even inside a code span.
        cells = [text.replace("|", r"\|") for text in (row.change, row.outcome, row.shows)]
        lines.append(f"| {' | '.join(cells)} |")
    if causes := ruled_out(crash):
        lines += ["", f"No experiment showed the cause. Ruled out: {causes}."]
    return "\n".join(lines)
