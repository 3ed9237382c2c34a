"""An overview in the terminal: for each bug its count, owner and title, then its cause, then where it was seen."""

from crashtriage.common.markup import plain, shortened
from crashtriage.common.printable import one_line
from crashtriage.diagnosis.ranks import tell_story
from crashtriage.model.overview import Bug, Overview
from crashtriage.report.screen import Screen

_MOST_SOURCES, _LONGEST_SOURCE = 5, 100
_LAYOUT = "{:>5}  {:<6}  {:<11}  {:<16}  {}"
_INDENT = 7


def overview_lines(overview: Overview, screen: Screen) -> list[str]:
    lines = screen.wrapped(_LAYOUT.format("COUNT", "STATUS", "OWNER", "ID", "TITLE")) if overview.bugs else []
    for bug in overview.bugs:
        signature, cause = bug.example.verdict.signature, bug.example.diagnosis.cause
        head = _LAYOUT.format(bug.count, bug.standing, cause.owner or "unknown", signature.id or "no id", "")
        lines += [screen.styled(line, "1") for line in screen.hanging(head + one_line(signature.title), _INDENT)]
        names, more = shown_sources(bug)
        details = [plain(cause.summary), *map(plain, caveats(bug))]
        if names:
            details.append("In " + ", ".join(map(one_line, names)) + more)
        for detail in details:
            lines += screen.hanging(" " * _INDENT + detail, _INDENT)
    if left_out := overview.bug_count - len(overview.bugs):
        lines += screen.wrapped(f"{left_out} rarer ones are left out; `crashtriage list` has them.")
    return lines


def shown_sources(bug: Bug) -> tuple[list[str], str]:
    """The first few, and words for the rest."""
    rest = len(bug.sources) - _MOST_SOURCES
    names = [shortened(source, _LONGEST_SOURCE) for source in bug.sources[:_MOST_SOURCES]]
    return names, f" and {rest} more" if rest > 0 else ""


def caveats(bug: Bug) -> list[str]:
    found, job = [], bug.example.crash.job
    story = tell_story(job.ranks, job.world_size) if job else None
    if story and story.sentence[1:] not in bug.example.diagnosis.cause.summary:
        found.append(f"In the latest job, {story.sentence}.")
    if bug.example.verdict.signature.id is None:
        grouping = "Grouped by title only, so these may be several bugs. " if bug.count > 1 else ""
        found.append(f"{grouping}See: `crashtriage show {bug.example.crash.id[:8]}`")
    if bug.other_build_of:
        found.append(f"Related to `{bug.other_build_of}`: perhaps the same bug in another build of a stripped library.")
    return found
