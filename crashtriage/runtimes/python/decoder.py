"""Adds the test that was running."""

from __future__ import annotations

from crashtriage.memory.scene import Scene
from crashtriage.runtimes.python.running_test import running_test


def decode(scene: Scene) -> None:
    scene.crash.test = running_test(scene.variables) or scene.crash.test
