"""A GPU fault is signed by its kernel. The CPU's stack shows only who noticed it."""

import ntpath

from crashtriage.model.crash import Assertion, Crash, GpuFault
from crashtriage.model.enums import Component, GpuError, Kind
from crashtriage.runtimes.cuda.faults import is_generated
from crashtriage.runtimes.cuda.kernels import component_of, is_ambiguous, lasting_name
from crashtriage.signature.evidence import ASSERTION, NATIVE_FRAMES, Evidence, Scheme
from crashtriage.signature.stack import StackReading
from crashtriage.text.patterns import lazy

# A cuda-gdb session has always been signed by its one frame, so the key is that of native frames.
_KERNEL = Scheme(NATIVE_FRAMES.key, "the GPU kernel")
_LATE = Scheme(b"", "the error does not say which kernel faulted", ", ")
_AMBIGUOUS = Scheme(b"", "many kernels have this name")
# One bad pointer may show as any of several errors, so only an assertion is set apart.
_FAULT, _ASSERTS = "", "deliberate"
# Every operator that these kernels serve fails the same assertion, whose text does not name the operator.
_SHARED_CHECKS = ("at::native::index_elementwise_kernel", "at::native::_scatter_gather_elementwise_kernel")
_INDUCTORS_CHECK = lazy(r"index out of bounds: .*tmp\d")
# Inductor numbers its variables: tmp4, ks0.
_VARIABLE_NUMBER = lazy(r"(?<=tmp)\d+|(?<=ks)\d+|\s+")


def evidence(crash: Crash, stack: StackReading) -> Evidence | None:
    gpu = crash.gpu
    if gpu is None:
        return None
    found = _by_kernel(gpu, gpu.kernel) if gpu.kernel else Evidence(_LATE, [], "kernel unknown", stack_is_innocent=True)
    if not found.tokens and crash.assertion and gpu.source:
        found = _by_assertion(crash.assertion)
    found.component = _component(crash, gpu)
    if crash.kind != Kind.HANG:
        found.lead = f"GPU {gpu.error or 'fault'}"
        found.family = _ASSERTS if gpu.error is GpuError.ASSERT else _FAULT
    return found


def _by_kernel(gpu: GpuFault, kernel: str) -> Evidence:
    name = lasting_name(kernel)
    if gpu.error is GpuError.ASSERT and name.startswith(_SHARED_CHECKS):
        name = name.partition("<")[0]
    elif is_ambiguous(kernel):
        return Evidence(_AMBIGUOUS, [], name)
    return Evidence(_KERNEL, [name], name)


def _by_assertion(failed: Assertion) -> Evidence:
    expression = failed.expression or ""
    file = ntpath.basename(failed.file or "")  # it splits at either kind of slash
    if is_generated(file) or _INDUCTORS_CHECK.match(expression):
        file = ""
    return Evidence(ASSERTION, [file, _VARIABLE_NUMBER.sub("", expression)], expression, stack_is_innocent=True)


def _component(crash: Crash, gpu: GpuFault) -> Component:
    file = (gpu.source or "").rpartition(":")[0]
    if is_generated(file) or (crash.assertion and _INDUCTORS_CHECK.match(crash.assertion.text)):
        return Component.TORCH_INDUCTOR
    if "ATen" in file or "/THC" in file:
        return Component.TORCH
    return component_of(gpu.kernel or "") or Component.CUDA
