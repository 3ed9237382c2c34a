"""What a runtime's `patches.py` holds. That file runs in the user's Python, so it imports this only for its types.

`PATCHES` maps a patch's name to the modules that it changes, and each of those to a function. The import hook calls
that function with the module, straight after its import. Several runtimes may offer a patch of the same name.

`VERBOSE_FLAGS`, if it is there, maps a program's name to the option that turns its verbose log on.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Protocol

from crashtriage.rules.folders import runtime_modules

VERBOSE = "verbose"  # the patch that turns a log on


class Probe(Protocol):
    setting: Any  # what the experiment gave with the patch's name; any JSON
    folder: str  # for files that the experiment will read

    def note(self, name: str, value: Any = True) -> None:
        """Tell the experiment something, above all that the change has taken effect."""

    def caller(self) -> str | None:
        """The file:line of the innermost frame that is not in an installed package."""


Patches = dict[str, dict[str, Callable[[Any, Probe], None]]]


def verbose_command(command: list[str]) -> list[str]:
    for module in runtime_modules("patches"):
        flag = getattr(module, "VERBOSE_FLAGS", {}).get(os.path.basename(command[0]))
        if flag and flag not in command:
            return [*command, flag]
    return command
