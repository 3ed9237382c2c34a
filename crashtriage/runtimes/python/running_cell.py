"""The cell that IPython, or a notebook's kernel, was running."""

from __future__ import annotations

import os
import re
from typing import Sequence

from crashtriage.memory.python_calls import Call

_SHELL = "IPython/core/interactiveshell.py"
CELL_FRAME = re.compile(re.escape(f"{_SHELL}:run_cell_async"))
_LONGEST_EXCERPT = 80


def running_cell(calls: Sequence[Call], notebook: str | None) -> str | None:
    """As in "Cell In[3] of train.ipynb: model(batch)". A test that the cell runs goes before it."""
    for call in calls:
        if "/_pytest/" in call.file:
            return None
        if call.is_in(_SHELL, "run_cell_async"):
            return _describe(call, notebook)
    return None


def _describe(call: Call, notebook: str | None) -> str:
    count = call["result"].get("execution_count")
    name = f"Cell In[{count.integer()}]" if count else "A cell"
    if notebook and notebook.endswith(".ipynb"):
        name += f" of {os.path.basename(notebook)}"
    first_line = call["raw_cell"].text().strip().partition("\n")[0]
    # A line that was cut short could end in part of a secret, which scrubbing would miss.
    return f"{name}: {first_line}" if 0 < len(first_line) <= _LONGEST_EXCERPT else name
