"""Write a held process's core, wherever `core_pattern` points.

Like the kernel's, it leaves out device memory and clean file pages, and has holes for pages never touched.
gdb's gcore writes all of those: 17 GB for a small CUDA process.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from crashtriage.memory.protocols import Unreadable
from crashtriage.process.elf import format as elf
from crashtriage.process.elf.address_space import VDSO, Mapping
from crashtriage.process.elf.core_writer import Region, process_notes, write_core
from crashtriage.process.elf.process_state import ProcessState
from crashtriage.process.launch import procfs

_BLOCK = 256 << 10
_PRESENT_OR_SWAPPED = re.compile(rb"[\x40-\xff]")  # in the top byte of a pagemap entry
_MAPPING_LINE = re.compile(rb"^(?=[0-9a-f]+-)", re.MULTILINE)


def keep_core(state: ProcessState, path: Path) -> None:
    thread = state.threads[0].id
    regions = []
    for entry in filter(None, _MAPPING_LINE.split(procfs.read(thread, "smaps"))):
        mapping = procfs.parse_mapping(entry.partition(b"\n")[0])
        size = _stored_size(state, mapping, entry)
        regions.append(Region(mapping.start, mapping.end, size, _pieces(state, mapping, size), mapping.flags or 0))
    # It holds the process's secrets.
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        write_core(file, state.architecture, process_notes(state), regions)


def _stored_size(state: ProcessState, mapping: Mapping, details: bytes) -> int:
    changed = re.search(rb"^(Anonymous|Swap): +[1-9]", details, re.MULTILINE)
    if mapping.path == VDSO or (changed and not re.search(rb"^VmFlags:.* (dd|io)\b", details, re.MULTILINE)):
        return mapping.end - mapping.start
    module = state.space.module_at(mapping.start)
    return elf.PAGE if module and module.base == mapping.start else 0


def _pieces(state: ProcessState, mapping: Mapping, size: int) -> Iterator[tuple[int, bytes]]:
    page = os.sysconf("SC_PAGE_SIZE")
    with open(f"/proc/{state.threads[0].id}/pagemap", "rb", buffering=0) as pagemap:
        for start in range(mapping.start, mapping.start + size, _BLOCK):
            length = min(_BLOCK, mapping.start + size - start)
            entries = os.pread(pagemap.fileno(), length // page * 8, start // page * 8)
            if mapping.path.startswith(("/", VDSO)) or _PRESENT_OR_SWAPPED.search(entries[7::8]):
                with suppress(Unreadable):
                    yield start, state.space.read(start, length)
