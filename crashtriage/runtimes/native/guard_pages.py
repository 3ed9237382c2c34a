"""Build guard_pages.c, and read from its table what a faulting address was."""

from __future__ import annotations

import logging
import os
import shlex
import struct
import subprocess
from bisect import bisect_right
from dataclasses import dataclass
from enum import Enum, IntEnum
from itertools import takewhile
from pathlib import Path

from crashtriage.model.crash import Crash

LIBRARY = "libcrashtriage_guard.so"  # runtime.toml skips its frames by this name
_SOURCE = Path(__file__).with_suffix(".c")
_ENTRY = struct.Struct("=QQQ")  # these three and the gap's size are as in the C source
_SMALLEST_GAP = 64 << 10
_COMPILE_SECONDS = 120
_log = logging.getLogger(__name__)


class _State(IntEnum):
    LIVE = 1
    FREED = 2
    FREED_TWICE = 3
    PADDING_OVERWRITTEN = 4


class Misuse(Enum):
    OVERRUN = "past the end of"
    UNDERRUN = "before the start of"
    AFTER_FREE = "after free"
    DOUBLE_FREE = "double free"
    PADDING = "padding"  # overrun by a few bytes, which was noticed only when the block was freed


@dataclass
class Hit:
    misuse: Misuse
    size: int  # of the block


def built(folder: Path) -> Path | None:
    """None without a C compiler that works."""
    library = folder / LIBRARY
    if library.exists():
        return library
    compiler = shlex.split(os.environ.get("CC") or "cc")
    options = ["-O2", "-shared", "-fPIC", "-fno-builtin", "-pthread", "-o", str(library), str(_SOURCE), "-ldl"]
    try:
        subprocess.run([*compiler, *options], check=True, capture_output=True, timeout=_COMPILE_SECONDS)
    except (OSError, subprocess.SubprocessError) as error:
        _log.debug("the guard-page allocator was not built: %s %s", error, getattr(error, "stderr", ""))
        return None
    return library


def has_guarded(folder: Path) -> bool:
    """Some process has had at least one guarded block."""
    for table in folder.glob("blocks.*"):
        with table.open("rb") as file:
            if any(file.read(_ENTRY.size)):
                return True
    return False


def find_hit(crash: Crash, folder: Path) -> Hit | None:
    """None unless the fault is in a freed block, or in the gap beside a live one."""
    address, table = crash.fault.address, folder / f"blocks.{crash.process.pid}"
    if address is None or not table.exists():
        return None
    blocks = list(takewhile(any, _ENTRY.iter_unpack(table.read_bytes())))
    following = bisect_right(blocks, (address + 1,))
    for start, size, state in blocks[max(following - 1, 0) : following + 1]:
        if misuse := _misuse(address - start, size, _State(state)):
            return Hit(misuse, size)
    return None


def _misuse(offset: int, size: int, state: _State) -> Misuse | None:
    gap = max(size, _SMALLEST_GAP)
    if state is _State.FREED_TWICE:
        return Misuse.DOUBLE_FREE if offset == 0 else None
    if state is _State.FREED:
        # String functions round a pointer down to a vector's width.
        return Misuse.AFTER_FREE if -64 < offset < size else None
    if size <= offset < size + gap:
        return Misuse.PADDING if state is _State.PADDING_OVERWRITTEN else Misuse.OVERRUN
    return Misuse.UNDERRUN if -gap <= offset < 0 else None
