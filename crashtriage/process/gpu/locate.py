"""Which cuda-gdb to use."""

import os
import shutil

INSTALL_CUDA_GDB = (
    "It comes with the CUDA toolkit, or alone from `conda install -c conda-forge cuda-gdb`, and needs no GPU. "
    "If it is not on PATH, set CRASHTRIAGE_CUDA_GDB to it."
)
CUDA_GDB_NOT_FOUND = f"cuda-gdb was not found. {INSTALL_CUDA_GDB}"


def find_cuda_gdb() -> str | None:
    if chosen := os.environ.get("CRASHTRIAGE_CUDA_GDB"):
        return shutil.which(chosen)
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return shutil.which("cuda-gdb") or shutil.which(os.path.join(toolkit, "bin", "cuda-gdb"))
