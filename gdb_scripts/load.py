"""Source this in gdb to load crashtriage's pretty-printers and commands."""

import importlib.util
import sys
from pathlib import Path


def _import_folder(name: str, folder: Path) -> None:
    # Putting site-packages on the path would offer gdb's Python packages that were built for another one.
    spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
    if spec and spec.loader and name not in sys.modules:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


_scripts = Path(__file__).resolve().parent
_import_folder(
    "crashtriage", _scripts.parent if (_scripts.parent / "py.typed").exists() else _scripts.parent / "crashtriage"
)
_import_folder("gdb_scripts", _scripts)
importlib.import_module("gdb_scripts.printers").register()
importlib.import_module("gdb_scripts.commands").register()
