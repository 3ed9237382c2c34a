"""End all that a program started, also the processes that left its tree."""

import os
import time
from contextlib import suppress

from crashtriage.process.launch import prctl, procfs

_PATIENCE = 10.0  # a process that is stuck in a driver call outlives SIGKILL


class Orphans:
    """With `adopt`, processes that lose their parent become our children. The children that we had stay apart."""

    def __init__(self, adopt: bool) -> None:
        self._others = set(procfs.children(os.getpid()))
        self._adopted_before = prctl.adopt_orphans(adopt)

    def _adopted(self) -> list[int]:
        return [pid for pid in procfs.children(os.getpid()) if pid not in self._others]

    def reap(self) -> None:
        """As init would, since a daemon that nobody reaps still seems to run."""
        for pid in self._adopted():
            with suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)

    def include(self, program: int) -> None:
        """The program is now to be killed and reaped like the rest."""
        self._others.discard(program)

    def members(self) -> list[int]:
        """The oldest tree first, and parents before their children."""
        return [member for root in self._adopted() for member in procfs.tree(root)]

    def kill(self) -> None:
        procfs.kill_all(self.members())

    def end(self) -> None:
        """Kill until nothing is left, as a process may fork while it is being killed."""
        deadline = time.monotonic() + _PATIENCE
        while self._adopted() and time.monotonic() < deadline:
            self.kill()
            time.sleep(0.001)
            self.reap()

    def close(self) -> None:
        prctl.adopt_orphans(self._adopted_before)
