"""The import hook. It runs in the user's Python, so it needs only the standard library of Python 3.8.

Each runtime's `patches.py` offers patches by name. Those that CRASHTRIAGE_PATCHES asks for are applied to their
modules as soon as these have been imported. crashtriage/rules/patches.py describes what a patch may do.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import sys
from typing import Any, Callable

_HERE = os.path.dirname(__file__)
_RUNTIMES = os.path.normpath(os.path.join(_HERE, "..", "..", "..", "runtimes"))


class _Probe:
    def __init__(self, name: str, setting: Any) -> None:
        self.name, self.setting = name, setting
        self.folder = os.environ.get("CRASHTRIAGE_NOTES", "")

    def note(self, name: str, value: Any = True) -> None:
        if self.folder:
            # Written at once and in one piece, as the process may crash next, and others write here too.
            with open(os.path.join(self.folder, "notes.jsonl"), "ab", buffering=0) as file:
                file.write(json.dumps([name, value], default=str).encode() + b"\n")

    def caller(self) -> str | None:
        frame: Any = sys._getframe(1)
        while frame:
            path = frame.f_code.co_filename
            if not path.startswith((_RUNTIMES, "<frozen")) and "-packages/" not in path:
                return f"{path}:{frame.f_lineno}"
            frame = frame.f_back
        return None


class _AfterImport:
    def __init__(self) -> None:
        self._patches: dict[str, list[tuple[Callable[[Any, _Probe], None], _Probe]]] = {}

    def add(self, module_name: str, patch: Callable[[Any, _Probe], None], probe: _Probe) -> None:
        if module_name in sys.modules:
            _apply(patch, sys.modules[module_name], probe)
        else:
            self._patches.setdefault(module_name, []).append((patch, probe))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name in self._patches else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: Any) -> None:
            execute(module)
            for patch, probe in self._patches[name]:
                _apply(patch, module, probe)

        spec.loader.exec_module = execute_and_patch
        return spec


def _apply(patch: Callable[[Any, _Probe], None], module: Any, probe: _Probe) -> None:
    try:
        patch(module, probe)
    except Exception as error:  # another version of the library; the program must still run
        print(f"crashtriage: could not apply the patch {probe.name} to {module.__name__}: {error}", file=sys.stderr)


def _run_module(name: str, folders: list[str]) -> Any:
    """It stays out of `sys.modules`, where it could hide a module of the user's."""
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if spec is None or spec.loader is None:
        return None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _install() -> None:
    settings = json.loads(os.environ.get("CRASHTRIAGE_PATCHES", "{}"))
    finder = _AfterImport()
    for runtime in sorted(os.listdir(_RUNTIMES)):
        offered = getattr(_run_module("patches", [os.path.join(_RUNTIMES, runtime)]), "PATCHES", {})
        for name in settings:
            for module_name, patch in offered.get(name, {}).items():
                finder.add(module_name, patch, _Probe(name, settings[name]))
    sys.meta_path.insert(0, finder)


_install()
_run_module("sitecustomize", [folder for folder in sys.path if folder != _HERE])  # the one that this file hides
