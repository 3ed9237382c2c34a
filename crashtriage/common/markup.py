"""Other people's text stays text: it only ever appears as code, where markdown, HTML and mentions are inert."""

from __future__ import annotations

import re

_CODE_SPAN_OR_ESCAPE = re.compile(r"\\(.)|`([^`]*)`")


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most * 3 // 4]} ... {text[-(most // 4 - 5) :]}"


def inert(text: object, most: int = 300) -> str:
    """One line that cannot end the code span that it is put into."""
    return shortened(" ".join(str(text).replace("`", "'").split()), most) or " "


def code(text: object, most: int = 300) -> str:
    return f"`{inert(text, most)}`"


def plain(sentence: str) -> str:
    """Without the markup that `code` and `prose` add."""
    return _CODE_SPAN_OR_ESCAPE.sub(lambda found: found[1] or found[2], sentence)


def cell(markdown: str) -> str:
    """A bar ends a table's cell even inside a code span."""
    return markdown.replace("|", "/")


def fence(lines: list[str] | str, language: str = "text") -> str:
    body = lines if isinstance(lines, str) else "\n".join(lines)
    # Other tools match fences less carefully than CommonMark, so none is left inside.
    return f"```{language}\n" + re.sub(r"`{3,}", lambda run: "'" * len(run[0]), body) + "\n```"


def prose(text: str) -> str:
    """For plain sentences that a team writes."""
    escaped = re.sub(r"([\\`*_\[\]|<{])", r"\\\1", " ".join(text.split()))
    return re.sub(r"(?<!\S)([@#][\w/-]+)", r"`\1`", escaped)


def counted(number: int | None, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
