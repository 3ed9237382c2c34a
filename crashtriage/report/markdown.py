"""Issue text: anonymised, and short enough for GitHub."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from crashtriage.common.errors import UserError
from crashtriage.model.case import Case
from crashtriage.model.crash import FAILING_MARK
from crashtriage.privacy.names import anonymised
from crashtriage.report import facts, mermaid, stacks
from crashtriage.report.advice import SHRINK, Tracker, choose_tracker, command_line, next_steps
from crashtriage.report.diagnosis import diagnose
from crashtriage.report.markup import code, fence, plain, shortened
from crashtriage.report.phrases import segment_summary, user_frame
from crashtriage.report.table import Row

TEMPLATES = ("torch-tensorrt", "tensorrt", "pytorch", "generic")
LONGEST_BODY = 65_536
_SOURCE_FOLDER = re.compile(r" # \S*/")  # it would push the failing node's mark out of view
_BLANK = "**\\_\\_\\_\\_ (please fill in)**"


class _Budget(NamedTuple):
    threads: int
    frames: int
    name_width: int
    lines: int
    line_width: int
    left_out: str = ""


# The least useful parts go first.
_BUDGETS = (
    _Budget(24, 150, 240, 80, 600),
    _Budget(6, 100, 160, 80, 600, "most other threads, and the ends of long names"),
    _Budget(0, 80, 120, 40, 300, "the other threads, outer frames, and the ends of long lines"),
    _Budget(0, 30, 100, 12, 160, "the other threads, outer frames, and most of the IR, the log and the libraries"),
)


def _environment(folder: Path | None = None) -> jinja2.Environment:
    folders = [*filter(None, [folder]), Path(__file__).parent / "templates"]
    environment = SandboxedEnvironment(
        loader=jinja2.FileSystemLoader(folders), trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"code": code, "fence": fence, "plain": plain}
    return environment


def _context(case: Case, tracker: Tracker, budget: _Budget, reduction: list[str]) -> dict[str, Any]:
    crash, diagnosis = case.crash, diagnose(case)

    def cut(lines: list[str], keep_end: bool = False) -> list[str]:
        kept = lines[-budget.lines :] if keep_end else lines[: budget.lines]
        return [shortened(line, budget.line_width) for line in kept]

    segment_ir = _SOURCE_FOLDER.sub(" # ", (crash.segment and crash.segment.ir) or "").splitlines()
    failing = next((index for index, line in enumerate(segment_ir) if line.endswith(FAILING_MARK)), 0)
    return {
        "case": case,
        "crash": crash,
        "diagnosis": diagnosis,
        "tracker": tracker,
        "blank": _BLANK,
        "facts": facts,
        "steps": [step for step in next_steps(case, diagnosis) if not (reduction and step.startswith(SHRINK))],
        "reduction": cut(reduction),
        "called_from": user_frame(crash),
        "command": shortened(command_line(case), 4 * budget.line_width) if crash.command else None,
        "message": cut(((crash.exception and crash.exception.message) or "").splitlines()[:20]),
        "errors": cut(crash.earlier_errors),
        "settings": cut([f"{name} = {value}" for name, value in crash.settings.items()]),
        "graph": mermaid.graph(crash),
        "short_stack": cut(stacks.short_stack(case)),
        "full_stack": stacks.full_stack(crash.frames, crash.python_frames, budget.frames, budget.name_width),
        "threads": stacks.other_threads(crash.other_threads, budget.threads, budget.frames // 3, budget.name_width // 2)
        if budget.threads
        else [],
        "segment": crash.segment and segment_summary(crash.segment),
        "segment_ir": cut(segment_ir[max(failing - budget.lines + 4, 0) :]),
        "log": cut(crash.log_tail[-20:], keep_end=True),
        "variables": cut([f"{name}={value}" for name, value in sorted(crash.environment.variables.items())]),
        "libraries": cut(facts.libraries(crash)),
        "left_out": budget.left_out,
    }


def issue_text(case: Case, template: str | None = None, reduction: list[str] | None = None) -> str:
    """`reduction` is the text of a model that `reduce` made."""
    case = anonymised(case)
    tracker = Tracker(template, "you asked for this template") if template in TEMPLATES else choose_tracker(case)
    own = Path(template) if template and template not in TEMPLATES else None
    if own and not own.is_file():
        raise UserError(
            f"there is no template {template!r}. Use one of {', '.join(TEMPLATES)}, or the path of a jinja2 file."
        )
    try:
        page = _environment(own and own.parent).get_template(own.name if own else f"{tracker.template}.md.j2")
        for budget in _BUDGETS:
            text = _tidied(page.render(_context(case, tracker, budget, reduction or [])))
            if len(text.encode()) <= LONGEST_BODY:
                break
    except (jinja2.TemplateError, UnicodeDecodeError) as error:
        raise UserError(
            f"the template {template} failed: {error}. docs/reports.md lists what a template can use."
        ) from error
    return text


def _tidied(text: str) -> str:
    while "\n\n\n" in text:
        text = text.replace("\n\n\n", "\n\n")
    return text.strip() + "\n"


def digest(rows: list[Row], cases: list[Case]) -> str:
    """`cases` has one crash for each of the first rows."""
    page = _environment().get_template("digest.md.j2")
    hidden = [anonymised(case) for case in cases]
    entries = [(row, case, diagnose(case)) for row, case in zip(rows, hidden, strict=False)]
    total = sum(row.history.count for row in rows)
    while len((text := _tidied(page.render(entries=entries, bugs=len(rows), total=total))).encode()) > LONGEST_BODY:
        entries = entries[: len(entries) * 3 // 4]
    return text
