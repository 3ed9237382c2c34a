"""What a GPU core says without a debugger. CUDA's `cudacoredump.h` describes its sections."""

import hashlib
import os
import struct
from dataclasses import dataclass
from typing import BinaryIO

from crashtriage.common.errors import UserError
from crashtriage.process.elf.format import MAGIC

_TYPE_AND_MACHINE = slice(16, 20)
_CORE_OF_CUDA = struct.pack("<HH", 4, 190)  # ET_CORE, EM_CUDA
_CONTEXT = struct.Struct("<Q28xI")  # its address in the process, and the thread that handles its events
_METADATA = struct.Struct("<8xII12xI")  # the driver's major and minor version, and the time
_SEARCHED_SECTIONS = 8  # the tables of devices and contexts come first, and the metadata last, of up to a million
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


def is_gpu_core(head: bytes) -> bool:
    return head.startswith(MAGIC) and head[_TYPE_AND_MACHINE] == _CORE_OF_CUDA


def read_header(file: BinaryIO) -> GpuCoreHeader:
    """This also keeps a cut core from cuda-gdb, which would die of it."""
    tables = _outer_tables(file)
    if ".cudbg.devtbl" not in tables:
        raise UserError(_DAMAGED)
    size = os.fstat(file.fileno()).st_size
    header = GpuCoreHeader(hashlib.sha256(b"".join([b"%d" % size, *tables.values()])).hexdigest()[:16])
    contexts = next((content for name, content in tables.items() if name.startswith(".cudbg.ctxtbl")), b"")
    if len(contexts) >= _CONTEXT.size:
        header.context, header.thread_id = _CONTEXT.unpack_from(contexts)
    if len(metadata := tables.get(".cudbg.meta", b"")) >= _METADATA.size:
        major, minor, header.written = _METADATA.unpack_from(metadata)
        header.driver = f"{major}.{minor:02}" if major else None
    return header


def _outer_tables(file: BinaryIO) -> dict[str, bytes]:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        parsed = ELFFile(file)
        indices = range(parsed.num_sections())
        sections = [
            parsed.get_section(index) for index in (*indices[:_SEARCHED_SECTIONS], *indices[-_SEARCHED_SECTIONS:])
        ]
        return {
            section.name: os.pread(file.fileno(), min(section["sh_size"], 4096), section["sh_offset"])
            for section in sections
        }
    except (ELFError, OverflowError, ValueError, OSError) as error:
        raise UserError(_DAMAGED) from error
