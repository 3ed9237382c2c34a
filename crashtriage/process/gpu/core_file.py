"""What a GPU core says without a debugger. CUDA's `cudacoredump.h` describes its sections."""

import hashlib
import os
import struct
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from crashtriage.common.errors import UserError
from crashtriage.process.elf.format import MAGIC

_TYPE_AND_MACHINE = slice(16, 20)
_CORE_OF_CUDA = struct.pack("<HH", 4, 190)  # ET_CORE, EM_CUDA
_DEVICES, _CONTEXTS, _KERNELS = ".cudbg.devtbl", ".cudbg.ctxtbl", ".cudbg.gridtbl"
_MULTIPROCESSORS, _METADATA = ".cudbg.smtbl", ".cudbg.meta"
_CONTEXT_ROW = struct.Struct("<Q28xI")  # its address in the process, and the thread that handles its events
_MULTIPROCESSOR_ROW = struct.Struct("<8xI")  # its exception; older drivers end the row before that
_METADATA_ROW = struct.Struct("<8xII12xI")  # the driver's major and minor version, and the time
_MOST_SECTIONS, _LAST_SECTIONS, _LARGEST_TABLE = 20_000, 8, 64 << 10
_DAMAGED = (
    "a GPU core that is cut short or damaged: the index at its end is missing. Copy it again. If the program was "
    "killed while the driver wrote it, run it again as: crashtriage run --gpu -- CMD"
)


@dataclass
class GpuCoreHeader:
    identity: str
    context: int | None = None
    thread_id: int | None = None  # of the driver's thread, which wrote the core and then aborted the process
    driver: str | None = None
    written: int | None = None
    has_kernel: bool = True
    exception: int | None = None  # of a kernel that had ended before the GPU noticed


class _Table(NamedTuple):
    name: str
    content: bytes
    row_size: int


def is_gpu_core(head: bytes) -> bool:
    return head.startswith(MAGIC) and head[_TYPE_AND_MACHINE] == _CORE_OF_CUDA


def read_header(file: BinaryIO) -> GpuCoreHeader:
    """cuda-gdb dies of a core that is cut or has no kernel, so this is asked first."""
    tables = _telling_tables(file)
    if not any(table.name == _DEVICES for table in tables):
        raise UserError(_DAMAGED)
    digest = hashlib.sha256(b"%d" % os.fstat(file.fileno()).st_size)
    digest.update(b"".join(table.content for table in tables))
    header = GpuCoreHeader(digest.hexdigest()[:16])
    if contexts := _rows(tables, _CONTEXTS, _CONTEXT_ROW):
        header.context, header.thread_id = contexts[0]
    for major, minor, written in _rows(tables, _METADATA, _METADATA_ROW):
        header.driver, header.written = f"{major}.{minor:02}" if major else None, written
    kernels = [table for table in tables if table.name.startswith(_KERNELS)]
    if kernels and not any(table.content for table in kernels):
        header.has_kernel = False
        header.exception = next(
            (row[0] for row in _rows(tables, _MULTIPROCESSORS, _MULTIPROCESSOR_ROW) if row[0]), None
        )
    return header


def _rows(tables: list[_Table], name: str, row: struct.Struct) -> list[tuple[int, ...]]:
    """Each driver may append fields to a row."""
    rows = []
    for table in tables:
        row_size = table.row_size or len(table.content)
        if table.name.startswith(name) and row_size >= row.size:
            starts = range(0, len(table.content) - row.size + 1, row_size)
            rows += [row.unpack_from(table.content, start) for start in starts]
    return rows


def _telling_tables(file: BinaryIO) -> list[_Table]:
    """Those up to the first running kernel's, and the last few. A million tables of threads may lie between."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    tables = []
    try:
        parsed = ELFFile(file)
        indices = range(parsed.num_sections())
        for part in (indices[:_MOST_SECTIONS], reversed(indices[-_LAST_SECTIONS:])):
            for section in map(parsed.get_section, part):
                if section.name.startswith((_DEVICES, _CONTEXTS, _KERNELS, _MULTIPROCESSORS, _METADATA)):
                    content = os.pread(file.fileno(), min(section["sh_size"], _LARGEST_TABLE), section["sh_offset"])
                    tables.append(_Table(section.name, content, section["sh_entsize"]))
                if section.name.startswith(_KERNELS) and section["sh_size"]:
                    break
    except (ELFError, OverflowError, ValueError, OSError) as error:
        raise UserError(_DAMAGED) from error
    return tables
