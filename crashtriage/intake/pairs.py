"""A GPU fault can leave two cores, the GPU's and the process's. Given together, they make one record."""

import os
from dataclasses import dataclass, field
from typing import BinaryIO

from crashtriage.model.crash import Crash
from crashtriage.process.elf.parser import ElfFile
from crashtriage.process.gpu.core_file import GpuCoreHeader


@dataclass
class UnpairedCore:
    """A crash that is not stored until all inputs have been read."""

    crash: Crash
    header: GpuCoreHeader | None = None  # if it is from the GPU's core
    memory: list[tuple[int, int]] = field(default_factory=list)  # if it is from the process's: each start and end


def cpu_half(crash: Crash, core: BinaryIO) -> UnpairedCore:
    loads = ElfFile(lambda offset, size: os.pread(core.fileno(), size, offset)).loads
    return UnpairedCore(crash, memory=[(load.address, load.address + load.memory_size) for load in loads])


def _is_of(header: GpuCoreHeader, process: UnpairedCore) -> bool:
    """Thread ids repeat from one container to the next, so the CUDA context must lie in that process's memory too."""
    thread_ids = {process.crash.thread_id, *(thread.id for thread in process.crash.other_threads)}
    if header.context is None or header.thread_id not in thread_ids:
        return False
    return any(start <= header.context < end for start, end in process.memory)


def join(halves: list[UnpairedCore]) -> list[Crash | None]:
    """The crash of each, or None for a GPU core that became part of its process's crash."""
    crashes: list[Crash | None] = [half.crash for half in halves]
    processes = [half for half in halves if half.header is None]
    for index, half in enumerate(halves):
        owners = [process for process in processes if half.header and _is_of(half.header, process)]
        if len({owner.crash.id for owner in owners}) != 1:
            continue
        from crashtriage.process.gpu.analysis import add_gpu_core

        for owner in owners:  # copies of one core
            add_gpu_core(owner.crash, half.crash)
            owner.crash.id = half.crash.id  # so it is not counted again if the GPU core was analysed before
        crashes[index] = None
    return crashes
