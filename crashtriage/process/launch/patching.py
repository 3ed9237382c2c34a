"""Our side of the import hook: ask for patches, and read what they noted."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from crashtriage.model.crash import Crash, PythonFrame
from crashtriage.rules.folders import runtime_files

_HOOK = Path(__file__).parent / "hook" / "sitecustomize.py"


def patch_variables(
    settings: Mapping[str, object], environment: Mapping[str, str], folder: Path | None = None
) -> dict[str, str]:
    """`settings` has the name of each wanted patch. Notes go to `folder`."""
    variables = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_HOOK.parent), environment.get("PYTHONPATH")])),
        "CRASHTRIAGE_PATCHES": json.dumps(settings),
    }
    if folder:
        variables["CRASHTRIAGE_NOTES"] = str(folder)
    return variables


def read_notes(folder: Path) -> dict[str, list[Any]]:
    """The values that were noted under each name, in order."""
    notes = defaultdict(list)
    with suppress(FileNotFoundError), open(folder / "notes.jsonl", "rb") as file:
        for line in file:
            with suppress(ValueError):  # the process died in the middle of it
                name, value = json.loads(line)
                notes[name].append(value)
    return notes


def drop_patch_frames(crash: Crash) -> None:
    """They would pass for the user's code, and could change the signature."""
    ours = {str(path) for path in (_HOOK, *runtime_files("patches.py"))}

    def theirs(frames: list[PythonFrame]) -> list[PythonFrame]:
        return [frame for frame in frames if frame.file not in ours]

    crash.python_frames = theirs(crash.python_frames)
    for thread in crash.other_threads:
        thread.python_frames = theirs(thread.python_frames)
