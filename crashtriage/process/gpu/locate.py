"""Which cuda-gdb to use."""

import os
import shutil

from crashtriage.common.errors import UserError

INSTALL_CUDA_GDB = (
    "It comes with the CUDA toolkit, or alone from `conda install -c conda-forge cuda-gdb`, and needs no GPU. "
    "If it is not on PATH, set CRASHTRIAGE_CUDA_GDB to it."
)


def find_cuda_gdb() -> str | None:
    if chosen := os.environ.get("CRASHTRIAGE_CUDA_GDB"):
        return shutil.which(chosen)
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return shutil.which("cuda-gdb") or shutil.which(os.path.join(toolkit, "bin", "cuda-gdb"))


def cuda_gdb_for_a_core() -> str:
    program = find_cuda_gdb()
    if program is None:
        raise UserError(f"a GPU core needs cuda-gdb, which was not found. {INSTALL_CUDA_GDB}")
    return program
