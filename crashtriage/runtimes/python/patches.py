"""Runs in the user's Python: changes to the interpreter itself."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crashtriage.rules.patches import Patches, Probe


def _pause_guards_in_imports(importlib: Any, probe: Probe) -> None:
    """Imports make more small heap blocks than the guard-page allocator can guard, and seldom misuse them."""
    import ctypes

    pause = ctypes.PyDLL(None).crashtriage_guard_pause
    find_and_load = importlib._find_and_load

    def find_and_load_unguarded(*arguments: Any) -> Any:
        pause(1)
        try:
            return find_and_load(*arguments)
        finally:
            pause(-1)

    importlib._find_and_load = find_and_load_unguarded
    if "paused" in os.environ["CRASHTRIAGE_GUARD_MODE"]:
        pause(-1)
        probe.note("guards_awake")


PATCHES: Patches = {"pause_guards_in_imports": {"_frozen_importlib": _pause_guards_in_imports}}
