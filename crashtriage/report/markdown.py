"""Issue text: anonymised, and short enough for GitHub."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from crashtriage.common.errors import UserError
from crashtriage.common.markup import cell, code, fence, plain, shortened
from crashtriage.diagnosis.sentences import command_line, with_commands
from crashtriage.model.case import Blame, Case, Signature, Tracker, Verdict
from crashtriage.model.crash import FAILING_MARK, Crash
from crashtriage.model.enums import Component, Kind, Owner
from crashtriage.model.overview import Overview
from crashtriage.privacy.names import anonymised
from crashtriage.report import experiments, facts, gpu, hangs, mermaid, stacks
from crashtriage.report.narrative import narrate
from crashtriage.report.overview import caveats, shown_sources
from crashtriage.report.phrases import segment_summary
from crashtriage.rules.folders import runtime_files
from crashtriage.rules.runtime import RUNTIMES
from crashtriage.signature.stackless import user_frame

_FORMS = {
    tracker.name: path for path in runtime_files("issue.md.j2") if (tracker := RUNTIMES[path.parent.name].tracker)
}
_GENERIC = "generic"
TEMPLATES = (*_FORMS, _GENERIC)
_SHARED_TEMPLATES = Path(__file__).parent / "templates"
LONGEST_BODY = 65_536
_MOST_IN_DIGEST = 200
_SOURCE_FOLDER = re.compile(r" # \S*/")  # it would push the failing node's mark out of view
_CUT = "\n\n(Cut here, to fit an issue.)\n"
_BLANK = "**\\_\\_\\_\\_ (please fill in)**"


class SmallModel(NamedTuple):
    """What `reduce` made."""

    listing: list[str]
    script: str | None  # never shortened, since it must run
    real_constants: list[str]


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


@cache
def _environment(folder: Path | None) -> jinja2.Environment:
    forms = jinja2.DictLoader({f"{name}.md.j2": path.read_text("utf-8") for name, path in _FORMS.items()})
    files = jinja2.FileSystemLoader([folder, _SHARED_TEMPLATES] if folder else _SHARED_TEMPLATES)
    environment = SandboxedEnvironment(
        loader=jinja2.ChoiceLoader([files, forms]),
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"code": code, "fence": fence, "plain": plain, "cell": cell}
    return environment


def compile_shared_parts() -> None:
    """This takes longer than writing an issue, so `run` has it done while the program runs."""
    _environment(None).get_template("parts.md.j2")


def _tracker_links(tracker: Tracker, signature: str | None, title: str) -> str:
    issues = f"https://github.com/{tracker.repository}/issues"
    new = f"({issues}/new?{urlencode({'title': plain(title)})})"
    if signature is None:
        return f"[Open an issue]{new}."
    return (
        f"[Search for its signature]({issues}?{urlencode({'q': f'is:issue {signature}'})}), then [open an issue]{new}."
    )


def _context(case: Case, budget: _Budget, small_model: SmallModel) -> dict[str, Any]:
    crash, reduction = case.crash, small_model.listing
    steps = [step for step in case.diagnosis.steps if not (reduction and "`crashtriage reduce " in step)]

    def cut(lines: list[str], keep_end: bool = False) -> list[str]:
        kept = lines[-budget.lines :] if keep_end else lines[: budget.lines]
        return [shortened(line, budget.line_width) for line in kept]

    segment_ir = _SOURCE_FOLDER.sub(" # ", (crash.segment and crash.segment.ir) or "").splitlines()
    failing = next((index for index, line in enumerate(segment_ir) if line.endswith(FAILING_MARK)), 0)
    return {
        "case": case,
        "crash": crash,
        "diagnosis": narrate(case),
        "needs_no_issue": case.diagnosis.cause.owner in (Owner.USER, Owner.ENVIRONMENT),
        "tracker_links": _tracker_links,
        "blank": _BLANK,
        "facts": facts,
        "steps": with_commands(steps, crash),
        "reduction": cut(reduction),
        "script": small_model.script,
        "real_constants": small_model.real_constants,
        "called_from": user_frame(crash),
        "hang_rows": list(hangs.rows(case)),
        "gpu_places": gpu.places(crash),
        "command": command_line(crash.command) if crash.command else None,
        "message": cut(((crash.exception and crash.exception.message) or "").splitlines()[:20]),
        "errors": cut(crash.earlier_errors),
        "settings": cut([f"{name} = {value}" for name, value in crash.settings.items()]),
        "graph": mermaid.graph(crash),
        "experiment_table": experiments.table(crash),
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


def template_file(template: str | None) -> Path | None:
    """The user's own template, if that is what `template` names."""
    if not template or template in TEMPLATES:
        return None
    if not Path(template).is_file():
        raise UserError(
            f"there is no template {template!r}. Use one of {', '.join(TEMPLATES)}, or the path of a jinja2 file."
        )
    return Path(template)


def check_template(template: str | None) -> None:
    """Raise now what would go wrong for any crash, before hours are spent on one."""
    if template_file(template) is None:
        return
    try:
        issue_text(Case(Crash(Kind.CRASH), Verdict(Signature(None, ""), Component.OTHER, Blame())), template)
    except UserError as error:
        cause = error.__cause__
        # These may only mean that this blank crash lacks what a real one has.
        if not isinstance(cause, jinja2.UndefinedError | TypeError) or str(cause).endswith("is undefined"):
            raise


def issue_text(case: Case, template: str | None = None, small_model: SmallModel | None = None) -> str:
    case = anonymised(case)
    own, tracker = template_file(template), case.diagnosis.tracker
    form = template or (tracker.template if tracker and tracker.template in _FORMS else _GENERIC)
    for budget in _BUDGETS:
        context = _context(case, budget, small_model or SmallModel([], None, []))
        try:
            page = _environment(own and own.parent).get_template(own.name if own else f"{form}.md.j2")
            text = _tidied(page.render(context))
        except Exception as error:  # a template's expressions can raise anything
            raise UserError(
                f"the template {form} failed: {error}. docs/reports.md lists what a template can use."
            ) from error
        if len(text.encode()) <= LONGEST_BODY:
            return text
    return text.encode()[: LONGEST_BODY - len(_CUT)].decode(errors="ignore") + _CUT


def _tidied(text: str) -> str:
    while "\n\n\n" in text:
        text = text.replace("\n\n\n", "\n\n")
    return text.strip() + "\n"


def digest(overview: Overview) -> str:
    page = _environment(None).get_template("digest.md.j2")
    bugs = [anonymised(bug) for bug in overview.bugs[:_MOST_IN_DIGEST]]
    entries = [(bug, narrate(bug.example)) for bug in bugs]
    while True:
        text = _tidied(page.render(overview=overview, entries=entries, caveats=caveats, shown_sources=shown_sources))
        if len(text.encode()) <= LONGEST_BODY:
            return text
        entries = entries[: len(entries) * 3 // 4]
