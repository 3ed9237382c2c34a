"""XLA in text: the bare names that it prints as the stack of a failed check."""

from crashtriage.model.crash import Crash
from crashtriage.model.enums import Kind
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import Parser, Passage, Trust, frame, passage_of_rows, run_of

_NAME = lazy(r"\s*(?!\*\*\* )([\w:~]+(?:[(<\[].*)?|.*::.*\))$")


def _parse(lines: list[str], start: int) -> Passage | None:
    rows = list(run_of(lines, start + 1, _NAME, patience=6))
    crash = Crash(Kind.EXCEPTION, frames=[frame(match[1]) for _, match in rows])
    return passage_of_rows(start, rows, crash, Trust.THROW_SITE)


STACK_PARSERS = (Parser(("*** Begin stack trace ***",), _parse),)
