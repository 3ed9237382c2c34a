"""Load what a report needs on a processor that the program leaves idle, so that neither of them waits for it."""

import importlib
import time
from collections import deque
from collections.abc import Iterable

from crashtriage.process.launch import procfs

# In seconds. A short program should not wait for a step to finish, nor should any wait for many.
_DELAY, _TURN = 0.15, 0.02


class Preloader:
    def __init__(self, steps: Iterable[str]) -> None:
        """A step is a module to import, or `module:function` for a function to call."""
        self.steps = deque(steps)
        self._start = time.monotonic() + _DELAY

    def take_a_turn(self) -> None:
        end = time.monotonic() + _TURN
        while self.steps and self._start < time.monotonic() < end and procfs.has_idle_processor():
            name, _, function = self.steps.popleft().partition(":")
            module = importlib.import_module(name)
            if function:
                getattr(module, function)()
