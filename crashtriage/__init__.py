"""Find the real cause of native crashes in ML compilers.

for case in crashtriage.run(["python", "export_model.py"]):
    print(case.signature.id, case.cause.summary)
"""

from __future__ import annotations

import importlib

TYPE_CHECKING = False  # importing `typing` here would slow every command
if TYPE_CHECKING:
    from crashtriage.common.errors import UserError
    from crashtriage.interface import analyze, run
    from crashtriage.model.record import Record, Records

__all__ = ["Record", "Records", "UserError", "analyze", "run"]


def __getattr__(name: str) -> object:
    """The interface loads on first use, because the commands and gdb's own Python import this package too."""
    if name in __all__:
        return getattr(importlib.import_module("crashtriage.interface"), name)
    raise AttributeError(f"module 'crashtriage' has no attribute {name!r}")
