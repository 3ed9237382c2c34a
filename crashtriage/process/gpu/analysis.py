"""From a GPU core to a `Crash`."""

import os
from typing import BinaryIO

from crashtriage.common.clock import timestamp
from crashtriage.common.errors import UserError
from crashtriage.model.crash import Crash
from crashtriage.model.enums import Kind, Origin
from crashtriage.process.debugger.mi import Gdb, GdbFailure, console
from crashtriage.process.gpu.core_file import GpuCoreHeader, read_header
from crashtriage.process.gpu.cuda_gdb import current_row, fault_at_stop, started_cuda_gdb
from crashtriage.process.gpu.locate import cuda_gdb_for_a_core
from crashtriage.runtimes.cuda.errors import error_of, signal_numbered
from crashtriage.runtimes.cuda.faults import add_fault, fault_in


def analyse_gpu_core(file: BinaryIO, modified: float) -> tuple[Crash, GpuCoreHeader]:
    header = read_header(file)
    crash = _ask_cuda_gdb(file, header) if header.has_kernel else _without_a_kernel(header)
    crash.origin, crash.id, crash.time = Origin.CORE, header.identity, timestamp(header.written or modified)
    if header.driver:
        crash.environment.versions["driver"] = header.driver
    return crash, header


def _without_a_kernel(header: GpuCoreHeader) -> Crash:
    if header.exception is None:
        raise UserError("a GPU core with no running kernel and no fault. To catch one: crashtriage run --gpu -- CMD")
    signal = signal_numbered(header.exception)
    return fault_in(error_of(signal), [], signal)


def _ask_cuda_gdb(file: BinaryIO, header: GpuCoreHeader) -> Crash:
    program = cuda_gdb_for_a_core()
    try:
        with started_cuda_gdb(program) as gdb:
            # By descriptor, since an unpacked core has no name.
            return _read(gdb, f"/proc/{os.getpid()}/fd/{file.fileno()}")
    except GdbFailure as failure:
        driver = f" of driver {header.driver}" if header.driver else ""
        raise UserError(
            f"cuda-gdb could not read this GPU core{driver} ({str(failure).partition('.')[0]}). If the core is whole, "
            "it needs a cuda-gdb that is at least as new as the driver's CUDA version."
        ) from failure


def _read(gdb: Gdb, path: str) -> Crash:
    # If it fails, it must not leave a core of its own in the user's folder.
    gdb.ask_all([console("maint set internal-error corefile no")])
    crash = fault_at_stop(gdb, gdb.ask(f"-target-select cudacore {path}"))
    if crash.gpu and crash.gpu.error is None:
        crash.kind = Kind.HANG
        crash.notes.append("No kernel had faulted when this GPU core was written, so it was asked for by hand.")
    crash.environment.gpu = current_row(gdb, "devices").get("name")
    return crash


def add_gpu_core(crash: Crash, from_gpu_core: Crash) -> None:
    """Make one crash of a process's death and of the GPU core that it left."""
    add_fault(crash, from_gpu_core)
    crash.kind = from_gpu_core.kind if crash.kind == Kind.HANG else Kind.CRASH
    crash.environment.gpu = from_gpu_core.environment.gpu or crash.environment.gpu
    crash.environment.versions = from_gpu_core.environment.versions | crash.environment.versions
