"""Adds the test, or the notebook's cell, that was running."""

from __future__ import annotations

from functools import partial

from crashtriage.memory.python_callers import has_frame, read_from_callers
from crashtriage.memory.reader import attempt
from crashtriage.memory.scene import Scene
from crashtriage.runtimes.python.running_cell import CELL_FRAME, running_cell
from crashtriage.runtimes.python.running_test import running_test


def decode(scene: Scene) -> None:
    scene.crash.test = attempt(lambda: _cell(scene), None) or running_test(scene.variables) or scene.crash.test


def _cell(scene: Scene) -> str | None:
    if not has_frame(scene, CELL_FRAME):
        return None
    return read_from_callers(scene, partial(running_cell, notebook=scene.variables.get("JPY_SESSION_NAME")), str)
