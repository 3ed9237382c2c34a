"""What the causes of GPU faults may ask about. `crashtriage/diagnosis/facts.py` describes facts."""

import os

from crashtriage.model.case import Case
from crashtriage.model.crash import GpuFault, PythonFrame
from crashtriage.runtimes.cuda.errors import is_gpu_signal
from crashtriage.runtimes.cuda.faults import is_generated, is_located
from crashtriage.signature.stackless import is_installed


def _gpu(case: Case) -> GpuFault:
    return case.crash.gpu or GpuFault()


def _is_users_kernel(case: Case) -> bool:
    """Its source is the script that launched it, or lies in the folder that the program ran in."""
    gpu, folder = _gpu(case), (case.crash.process.directory or "").rstrip("/")
    file = (gpu.source or "").rpartition(":")[0]
    if not file or is_generated(file) or is_installed(PythonFrame(file, None, "")) or "/ATen/" in file:
        return False
    is_the_script = file.endswith(".py") and file == (gpu.launched_at or "").rpartition(":")[0]
    return is_the_script or (bool(folder) and file.startswith(f"{folder}/"))


def _released_input(case: Case) -> str | None:
    tensors = case.crash.node.tensors if case.crash.node else []
    return next((tensor.name for tensor in tensors if "has no storage" in (tensor.problem or "")), None)


FACTS = {
    "is_late_gpu_error": lambda case: case.crash.gpu is not None and not is_located(case.crash),
    "is_users_kernel": _is_users_kernel,
    "kernel_line": lambda case: os.path.basename(_gpu(case).source or ""),
    "launch_line": lambda case: os.path.basename(_gpu(case).launched_at or ""),
    "ran_with_gpu_dumps": lambda case: "CUDA_ENABLE_COREDUMP_ON_EXCEPTION" in case.crash.environment.injected,
    "is_from_gpu_debugger": lambda case: is_gpu_signal(case.crash.signal),  # or from a dump, which the same code makes
    "released_input": _released_input,
}
