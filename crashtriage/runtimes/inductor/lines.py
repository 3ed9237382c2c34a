"""Inductor in text: a backtrace names the kernel, and a wrapper names the backend."""

from crashtriage.model.crash import Crash
from crashtriage.model.enums import Component
from crashtriage.runtimes.inductor.kernel_names import kernel_on_stack
from crashtriage.text.hooks import Surroundings

_WRAPPERS = ("backend='inductor' raised", "InductorError: ", "LoweringException: ")


def amend(crash: Crash, around: Surroundings) -> None:
    crash.node = crash.node or kernel_on_stack(crash.frames)
    # Dynamo raises the error again from its own frames, and may drop the backend's.
    has_its_frames = any("/_inductor/" in frame.file for frame in crash.python_frames)
    if crash.exception and not has_its_frames and any(wrapper in around.text for wrapper in _WRAPPERS):
        crash.activity.component = crash.activity.component or Component.TORCH_INDUCTOR
