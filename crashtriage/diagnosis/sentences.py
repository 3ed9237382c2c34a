"""Put facts and commands into a rule's sentences."""

import re
import shlex

from crashtriage.common.markup import inert
from crashtriage.diagnosis.facts import Facts, is_fact
from crashtriage.model.crash import Crash
from crashtriage.privacy.typeable import typeable

PLACEHOLDER = re.compile(r"(?<!\\)\{([a-z][a-z_.-]*)\}")
# These are filled in last, so that they can be quoted after a report has hidden the names in them.
COMMAND_PLACEHOLDERS = ("command", "model", "command_on_model")
MODEL_SUFFIXES = (".onnx", ".pt2", ".ts")
_LONGEST_QUOTE, _LONGEST_COMMAND = 200, 2000
_BREAKS_A_CODE_SPAN = re.compile(r"[`\n\t]|  ")
_ESCAPES = str.maketrans({"\\": r"\\", "'": r"\x27", "`": r"\x60", "\n": r"\n", "\t": r"\t"})


def is_story(fact: str) -> bool:
    """Such a fact is markdown already, and a sentence has it outside backticks."""
    return fact.endswith("_story") and is_fact(fact)


def with_facts(sentence: str, facts: Facts, groups: dict[str, str]) -> str | None:
    """None if it quotes something unknown."""
    names = [name for name in PLACEHOLDER.findall(sentence) if name not in COMMAND_PLACEHOLDERS]
    values = {name: groups.get(name) or facts[name].partition("\n")[0] for name in names}
    if not all(values.values()):
        return None
    quotes = {name: value if is_story(name) else inert(value, _LONGEST_QUOTE) for name, value in values.items()}
    return PLACEHOLDER.sub(lambda found: quotes.get(found[1], found[0]), sentence)


def with_commands(sentences: list[str], crash: Crash) -> list[str]:
    """Placeholders are in capitals, so a command can be typed as it stands once they are filled in."""
    model = model_in(crash.command)
    commands = {"command": command_line(crash.command), "model": "MODEL", "command_on_model": "YOUR_COMMAND {}"}
    if model:
        commands["model"] = command_line([model])
        commands["command_on_model"] = command_line([word.replace(model, "{}") for word in crash.command])
    return [PLACEHOLDER.sub(lambda found: commands.get(found[1], found[0]), sentence) for sentence in sentences]


def model_in(command: list[str]) -> str | None:
    return next((word.rpartition("=")[2] for word in command[1:] if word.endswith(MODEL_SUFFIXES)), None)


def command_line(words: list[str]) -> str:
    line = " ".join(typeable(_quoted(word)) for word in words)
    return line if 0 < len(line) <= _LONGEST_COMMAND else "YOUR_COMMAND"


def _quoted(text: str) -> str:
    if _BREAKS_A_CODE_SPAN.search(text):
        return "$'" + text.translate(_ESCAPES).replace("  ", r" \x20") + "'"
    return shlex.quote(text)
