"""A terminal or a pipe: its width, and whether it takes colour."""

import os
import textwrap
from typing import TextIO

from crashtriage.common.printable import printable

LABEL_WIDTH = 15
_NARROW, _NARROWEST = 50, 20


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        is_terminal = stream.isatty()
        self._coloured = is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        # In a pipe, whole lines serve grep best.
        columns = os.environ.get("COLUMNS", "")
        self.width = 0
        if columns.isdecimal():
            self.width = int(columns)
        elif is_terminal:
            self.width = os.get_terminal_size(stream.fileno()).columns
        if self.width:
            self.width = max(self.width, _NARROWEST)

    def styled(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._coloured else text

    def wrapped(self, text: str, indent: int = 0) -> list[str]:
        lines = printable(text).split("\n")
        return (
            [part for line in lines for part in textwrap.wrap(line, self.width - indent, break_on_hyphens=False)]
            if self.width
            else lines
        )

    def hanging(self, text: str, indent: int) -> list[str]:
        """One line, whose continuations are indented."""
        if not self.width:
            return [printable(text)]
        return textwrap.wrap(printable(text), self.width, subsequent_indent=" " * indent, break_on_hyphens=False)

    def row(self, label: str, text: str) -> list[str]:
        if 0 < self.width < _NARROW:
            return [self.styled(label, "2"), *(f" {line}" for line in self.wrapped(text, 1))]
        lines = self.wrapped(text, LABEL_WIDTH)
        labels = [self.styled(f"  {label}".ljust(LABEL_WIDTH), "2")] + [" " * LABEL_WIDTH] * len(lines)
        return [start + line for start, line in zip(labels, lines, strict=False)]

    def show(self, lines: list[str]) -> None:
        print("\n".join(lines), file=self._stream, flush=True)
