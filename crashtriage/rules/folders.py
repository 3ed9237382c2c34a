"""The runtimes' folders. A file takes part by its name alone."""

from __future__ import annotations

import importlib
import os
from functools import lru_cache
from pathlib import Path
from types import ModuleType

RUNTIMES = Path(__file__).parent.parent / "runtimes"


@lru_cache(maxsize=None)
def _contents() -> dict[str, list[str]]:
    folders = sorted(entry.name for entry in os.scandir(RUNTIMES) if entry.is_dir() and not entry.name.startswith("_"))
    return {folder: os.listdir(RUNTIMES / folder) for folder in folders}


def runtime_files(name: str) -> list[Path]:
    """The file of this name in each runtime's folder that has one."""
    return [RUNTIMES / folder / name for folder, names in _contents().items() if name in names]


def runtime_module_names(name: str) -> list[str]:
    return [f"crashtriage.runtimes.{path.parent.name}.{name}" for path in runtime_files(f"{name}.py")]


@lru_cache(maxsize=None)
def runtime_modules(name: str) -> tuple[ModuleType, ...]:
    """Import the module of this name, such as `decoder`, from each runtime that has one."""
    return tuple(map(importlib.import_module, runtime_module_names(name)))
