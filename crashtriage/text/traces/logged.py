"""The errors that the `[[error]]` entries of each `log.toml` describe, and the lines that continue a message."""

import re

from crashtriage.model.crash import Activity, Assertion, Crash, Node, Thrown
from crashtriage.text.markers import MARKERS, LoggedError, log_level
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import LONGEST_MESSAGE, Parser, Passage

# The start of a trace, of another log line, of a shell's word or prompt, or of a person's sentence.
_ENDS_A_MESSAGE = lazy(
    r"\s*(?:(?:Original )?[Tt]raceback|Exception (?:raised|in thread|ignored)|frame #|#+ ?\w|File \"|\*\*|\d+:? +\S"
    r"|Stack (?:trace|dump)|terminate called|Segmentation|Abort|Killed|Process finished|During handling|The above exc"
    r"|\[[\w:.-]+\]|\[\.\.\.|[IWEF]\d{4} |(?:INFO|DEBUG|WARNING|ERROR)\b|&&&&|\(gdb\)|[$%>] |\S+@\S+:|\(\w+\) |[-=_]{8}"
    r"|Set TORCH|You can suppress|(?:I|I'm|We|My|Any|Can|How|What|Thanks?) )"
)


def with_continuation(message: str, lines: list[str], index: int, most: int) -> str:
    """`message` ends the line at `index`. Add up to `most` lines that go on with it."""
    parts = [message.strip()]
    for line in lines[index + 1 : index + 1 + most]:
        if not line.strip() or _ENDS_A_MESSAGE.match(line) or log_level(line):
            break
        parts.append(line.strip())
    return "\n".join(filter(None, parts))[:LONGEST_MESSAGE]


def _parse(lines: list[str], start: int) -> Passage | None:
    line = lines[start][:LONGEST_MESSAGE]
    for rule in MARKERS.error:
        if any(hint.lstrip("\n") in line for hint in rule.hints) and (match := re.search(rule.pattern, line)):
            crash = _crash(rule, match.groupdict(), with_continuation(match["message"], lines, start, rule.more_lines))
            return Passage(start, start + 1, crash, is_logged=True, is_final=rule.is_final)
    return None


def _crash(rule: LoggedError, parts: dict[str, str | None], message: str) -> Crash:
    crash = Crash(rule.kind, signal=rule.signal, exception=Thrown(rule.type, message))
    crash.activity = Activity(rule.phase)
    if expression := parts.get("expression"):
        line = parts.get("line")
        crash.assertion = Assertion(message, expression.strip(), parts.get("file"), int(line) if line else None)
    if operator := parts.get("operator"):
        crash.node = Node(operator, name=parts.get("node") or None, runtime=rule.node_runtime)
    if rank := parts.get("rank"):
        crash.process.rank = int(rank)
    return crash


PARSER = Parser(tuple({hint: None for rule in MARKERS.error for hint in rule.hints}), _parse)
