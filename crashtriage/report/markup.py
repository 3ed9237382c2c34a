"""Other people's text stays text: it only ever appears as code, where markdown, HTML and mentions are inert."""

import re


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most * 3 // 4]} ... {text[-(most // 4 - 5) :]}"


def code(text: object, most: int = 300) -> str:
    return "`" + (shortened(" ".join(str(text).replace("`", "'").split()), most) or " ") + "`"


def plain(sentence: str) -> str:
    return sentence.replace("`", "")


def fence(lines: list[str] | str, language: str = "text") -> str:
    body = lines if isinstance(lines, str) else "\n".join(lines)
    # Other tools match fences less carefully than CommonMark, so none is left inside.
    return f"```{language}\n" + re.sub(r"`{3,}", lambda run: "'" * len(run[0]), body) + "\n```"


def prose(text: str) -> str:
    """For a catalogue's sentences, which a team writes."""
    escaped = re.sub(r"([\\`*_\[\]|])", r"\\\1", " ".join(text.split())).replace("<", "&lt;")
    return re.sub(r"(?<!\S)([@#][\w/-]+)", r"`\1`", escaped)


def counted(number: int | None, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
