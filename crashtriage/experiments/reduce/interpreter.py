"""Find the user's own Python in their command."""

import os
import re
import shlex
import shutil
from contextlib import suppress
from dataclasses import dataclass, field

from crashtriage.experiments.reduce.request import Request

_PYTHON = re.compile(r"python[\d.]*t?")  # python, python3.13t
# These set up the environment that the Python after them runs in.
_ENVIRONMENT_TOOLS = ("env", "uv", "poetry", "pipenv", "pdm", "hatch", "pixi")
_SHELLS = ("sh", "bash", "dash", "zsh")


@dataclass
class Python:
    start: list[str]  # the command that starts it
    arguments: list[str] = field(default_factory=list)  # what the user's command gives it


def users_python(request: Request) -> Python:
    """The one that the command names or its script's first line does, or else the one on PATH."""
    words = request.command
    if os.path.basename(words[0]) in _SHELLS and len(words) > 2 and words[1].endswith("c"):
        with suppress(ValueError):
            words = shlex.split(words[2]) or words
    found = _named_in(words) or _named_in(_with_interpreter(words)) or Python(["python3"])
    return Python([request.python], found.arguments) if request.python else found


def _named_in(words: list[str]) -> Python | None:
    for place, word in enumerate(words):
        if _PYTHON.fullmatch(os.path.basename(word)):
            first = 0 if os.path.basename(words[0]) in _ENVIRONMENT_TOOLS else place
            return Python(words[first : place + 1], words[place + 1 :])
    return None


def _with_interpreter(words: list[str]) -> list[str]:
    """As the kernel starts a script with a #! line."""
    script = shutil.which(words[0]) or words[0]
    with suppress(OSError), open(script, "rb") as file:
        line = file.readline(4096)
        if line.startswith(b"#!"):
            return [*os.fsdecode(line[2:]).split(), script, *words[1:]]
    return words
