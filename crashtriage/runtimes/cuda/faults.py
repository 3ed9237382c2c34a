"""Make a `Crash` of a GPU fault, and join what several sources tell of one."""

import os
from collections.abc import Iterable
from dataclasses import replace

from crashtriage.model.crash import Crash, Frame, GpuFault, PythonFrame, Thread
from crashtriage.model.enums import GpuError, Kind
from crashtriage.runtimes.cuda.errors import is_gpu_signal
from crashtriage.runtimes.cuda.kernels import kernel_name, node_of
from crashtriage.signature.stackless import is_installed
from crashtriage.text.merge import fill_gaps
from crashtriage.text.patterns import lazy

# Inductor names the files that it generates by a hash of their code.
_GENERATED_FILE = lazy(r"c[a-z2-7]{51}\.py")


def is_generated(path: str) -> bool:
    return _GENERATED_FILE.fullmatch(os.path.basename(path)) is not None


def fault_in(error: GpuError | None, frames: list[Frame], signal: str | None = None) -> Crash:
    """`frames` are the GPU's, from the faulting line outwards. The last named one is the kernel."""
    function = next((frame.function for frame in reversed(frames) if frame.function), None)
    name = kernel_name(function) if function else None
    source = next((f"{frame.file}:{frame.line}" for frame in frames if frame.file and frame.line), None)
    gpu = GpuFault(error, name, source)
    return Crash(Kind.CRASH, signal=signal, frames=frames, gpu=gpu, node=node_of(name) if name else None)


def point_at(frames: list[Frame], file: str, line: int) -> None:
    """A warp runs on for a few instructions after its fault, so the top frame often shows a later line."""
    top = frames[0]
    if os.path.basename(top.file or "") != os.path.basename(file):
        top.file = file
    top.line = line


def launching_line(frames: Iterable[PythonFrame]) -> str | None:
    for frame in frames:
        if not (is_installed(frame) or is_generated(frame.file) or frame.file.startswith("<")):
            return f"{frame.file}:{frame.line}"
    return None


def is_located(crash: Crash) -> bool:
    """It tells where the GPU faulted, as opposed to where the CPU noticed."""
    return bool(crash.gpu and (crash.gpu.kernel or crash.gpu.source))


def add_fault(crash: Crash, fault: Crash) -> None:
    """Add what `fault` tells of the GPU to `crash`, which is the same failure as another source saw it."""
    theirs = fault.gpu or GpuFault()
    if crash.gpu is None:
        crash.node = None  # it only noticed the error
    if is_located(fault) and not is_located(crash):
        _set_cpu_frames_aside(crash)
        crash.assertion = None
    if _closeness(fault) > _closeness(crash):
        launched_at = crash.gpu.launched_at if crash.gpu else None
        crash.gpu, theirs = replace(theirs, launched_at=launched_at), crash.gpu or GpuFault()
        crash.frames = fault.frames if is_located(fault) else crash.frames
    crash.gpu = crash.gpu or GpuFault()
    fill_gaps(crash.gpu, theirs)
    if fault.gpu and fault.gpu.launched_at:
        crash.gpu.launched_at, crash.python_frames = fault.gpu.launched_at, fault.python_frames
    crash.python_frames = crash.python_frames or fault.python_frames
    if (is_located(fault) or is_gpu_signal(fault.signal)) and not is_gpu_signal(crash.signal):
        crash.signal = fault.signal or crash.signal
    if is_located(fault):
        _add_details(crash, fault)
    set_bystander_aside(crash)


def set_bystander_aside(crash: Crash) -> None:
    """Python frames stay beneath the kernel's only if they launched it."""
    if not (crash.gpu and is_located(crash)) or crash.gpu.launched_at or not crash.python_frames:
        return
    if _was_raised_by_the_launch(crash, crash.gpu):
        crash.gpu.launched_at = launching_line(crash.python_frames)
        return
    if not any(thread.python_frames for thread in crash.other_threads[:1]):
        crash.other_threads.insert(0, Thread(python_frames=crash.python_frames))
    crash.python_frames = []


def _was_raised_by_the_launch(crash: Crash, gpu: GpuFault) -> bool:
    """A launch that waits may get its error before the driver aborts. ATen and Triton check every launch."""
    settings = crash.environment.variables | crash.environment.injected
    is_checked = (gpu.kernel or "").startswith("at::") or ".py:" in (gpu.source or "")
    return is_checked and crash.exception is not None and settings.get("CUDA_LAUNCH_BLOCKING") == "1"


def _add_details(crash: Crash, fault: Crash) -> None:
    crash.assertion = crash.assertion or fault.assertion
    failed = crash.assertion
    # An assertion knows its own line best, unless Triton gave it a placeholder: unknown:0, or <frozen importlib>:883.
    if crash.gpu and failed and failed.file and failed.line and not failed.file.startswith("<"):
        crash.gpu.source = f"{failed.file}:{failed.line}"
    if crash.node and fault.node and crash.node.runtime == fault.node.runtime:
        fill_gaps(crash.node, fault.node)
    crash.node = crash.node or fault.node
    fill_gaps(crash.fault, fault.fault)


def _closeness(crash: Crash) -> tuple[bool, bool, bool, bool]:
    """An assertion may name only a function that the kernel called, and "unspecified" gives way to any other error."""
    gpu = crash.gpu or GpuFault()
    is_specific = gpu.error not in (None, GpuError.LAUNCH_FAILURE)
    is_from_a_tool = gpu.kernel is not None and (crash.assertion is None or is_gpu_signal(crash.signal))
    return is_from_a_tool, gpu.kernel is not None, gpu.source is not None, is_specific


def _set_cpu_frames_aside(crash: Crash) -> None:
    if crash.frames:
        crash.other_threads.insert(0, Thread(crash.thread_id, crash.thread_name, crash.frames, crash.python_frames))
    crash.frames, crash.registers = [], {}
    crash.python_frames = [replace(frame, native_index=None) for frame in crash.python_frames]
