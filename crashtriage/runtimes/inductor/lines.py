"""AOTInductor in text: a backtrace names the kernel."""

from crashtriage.model.crash import Crash
from crashtriage.runtimes.inductor.kernel_names import kernel_on_stack
from crashtriage.text.hooks import Surroundings


def amend(crash: Crash, around: Surroundings) -> None:
    crash.node = crash.node or kernel_on_stack(crash.frames)
