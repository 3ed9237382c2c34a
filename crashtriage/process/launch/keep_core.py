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
_PRIVATE = 0o600
_PRESENT_OR_SWAPPED = re.compile(rb"[\x40-\xff]")  # in the top byte of a pagemap entry
_CHANGED = re.compile(rb"^(Anonymous|Swap): +[1-9]", re.MULTILINE)
_NEVER_DUMPED = re.compile(rb"^VmFlags:.* (dd|io)\b", re.MULTILINE)
# Shared memory with no name left: `7f00-7f80 rw-s 00000000 00:01 1027    /dev/zero (deleted)`
_SHARED_AND_NAMELESS = re.compile(rb"\S+ ...s .*( \(deleted\)|\[anon_shmem:.*\])\n")
_MAPPING_LINE = re.compile(rb"^(?=[0-9a-f]+-)", re.MULTILINE)


def keep_core(state: ProcessState, path: Path) -> None:
    thread = state.threads[0].id
    regions = []
    for entry in filter(None, _MAPPING_LINE.split(procfs.read(thread, "smaps"))):
        mapping = procfs.parse_mapping(entry.partition(b"\n")[0])
        size = _stored_size(state, mapping, entry)
        pieces = _pieces(state, mapping, size, is_shared=bool(_SHARED_AND_NAMELESS.match(entry)))
        regions.append(Region(mapping.start, mapping.end, size, pieces, mapping.flags or 0))
    # It holds the process's secrets.
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, _PRIVATE)) as file:
        if path.is_file():  # one that was there keeps its mode otherwise
            os.fchmod(file.fileno(), _PRIVATE)
        write_core(file, state.architecture, process_notes(state), regions)


def _stored_size(state: ProcessState, mapping: Mapping, details: bytes) -> int:
    is_only_in_memory = _CHANGED.search(details) or _SHARED_AND_NAMELESS.match(details)
    if mapping.path == VDSO or (is_only_in_memory and not _NEVER_DUMPED.search(details)):
        return mapping.end - mapping.start
    module = state.space.module_at(mapping.start)
    return elf.PAGE if module and module.base == mapping.start else 0


def _pieces(state: ProcessState, mapping: Mapping, size: int, is_shared: bool) -> Iterator[tuple[int, bytes]]:
    page = os.sysconf("SC_PAGE_SIZE")
    # A file or another process may have filled pages that this one never touched.
    is_backed = is_shared or mapping.path.startswith(("/", VDSO))
    with open(f"/proc/{state.threads[0].id}/pagemap", "rb", buffering=0) as pagemap:
        for start in range(mapping.start, mapping.start + size, _BLOCK):
            length = min(_BLOCK, mapping.start + size - start)
            entries = os.pread(pagemap.fileno(), length // page * 8, start // page * 8)
            if not is_backed and not _PRESENT_OR_SWAPPED.search(entries[7::8]):
                continue
            with suppress(Unreadable):
                data = state.space.read(start, length)
                if data != bytes(length):
                    yield start, data
