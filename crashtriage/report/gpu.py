"""A GPU fault in words. The line that noticed it is never shown as the line that caused it."""

import os
from collections.abc import Iterator

from crashtriage.common.markup import code
from crashtriage.model.crash import Crash, GpuFault
from crashtriage.model.enums import GpuError, Kind
from crashtriage.signature.stackless import user_frame


def is_late(crash: Crash) -> bool:
    """Its stack shows only who noticed the fault."""
    return crash.gpu is not None and not (crash.gpu.kernel or crash.gpu.source)


def headline(crash: Crash, gpu: GpuFault) -> str:
    what = f"GPU fault: {gpu.error}" if gpu.error else "GPU fault"
    if crash.kind == Kind.HANG:
        what = "GPU stopped"
    if gpu.kernel:
        return f"{what} in kernel {code(gpu.kernel, 120)}"
    if gpu.source:
        return f"{what} at {code(os.path.basename(gpu.source))}"
    return what if gpu.error is GpuError.HARDWARE else f"{what} in an earlier kernel"


def observations(crash: Crash, gpu: GpuFault) -> Iterator[str]:
    address = "" if crash.fault.address is None or is_late(crash) else f", on address {crash.fault.address:#x}"
    yield f"{headline(crash, gpu)}{address}."
    if crash.assertion and not is_late(crash):
        yield f"The kernel's check {code(crash.assertion.text, 500)} failed."
    if crash.exception and crash.exception.message:
        first_line = crash.exception.message.partition("\n")[0]
        yield f"The CPU was told {code(first_line, 500)}."


def places(crash: Crash) -> list[tuple[str, str]]:
    """Each place's label, and its file:line."""
    gpu, caller = crash.gpu, user_frame(crash)
    if gpu is None:
        return []
    found = [("Kernel line", gpu.source), ("Launched at", gpu.launched_at)]
    if caller and not gpu.launched_at:
        found.append(("Noticed at", f"{caller.file}:{caller.line}, which need not be the cause"))
    return [(label, place) for label, place in found if place]
