"""How a runtime takes part in reading text. Its `lines.py` may define any of these:

STACK_PARSERS   `Parser`s of passages with several lines. No other stack parser sees the lines that they take.
LINE_PARSERS    `Parser`s that see every hinted line, also one inside a stack.
tidy            `tidy(text)` gives the text back without a layout of the runtime's own, before any parser runs.
gather          `gather(passages, lines)` gives the passages back, having joined those that only it can tell are one.
STEP_READERS    for each name that a marker's `reader` gives: `read(progress, line, earlier_lines)`.
amend           `amend(crash, around)`, once the passages about a crash have been merged. It may change anything.
add_context     `add_context(crash, lines, text)`, once for a text: versions, settings and the command.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from crashtriage.rules.folders import runtime_modules


@dataclass
class Surroundings:
    """The cleaned lines around one crash, as far as its neighbours in the same text."""

    before: list[str]
    own: list[str]  # from the first passage about it to the last
    after: list[str]

    @cached_property
    def lines(self) -> list[str]:
        return [*self.before, *self.own, *self.after]

    @cached_property
    def text(self) -> str:
        """Test for a plain text in this first, since `amend` is called for every crash."""
        return "\n".join(self.lines)

    def lines_with(self, text: str) -> list[str]:
        return [line for line in self.lines if text in line] if text in self.text else []


@cache
def hooks(name: str) -> list[Any]:
    """What each runtime's `lines.py` defines under this name, in the order of their folders."""
    return [getattr(module, name) for module in runtime_modules("lines") if hasattr(module, name)]
