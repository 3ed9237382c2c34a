"""Adds the generated kernel that was running."""

from __future__ import annotations

from functools import partial

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.python_callers import depth_of, has_frame, read_from_callers
from crashtriage.memory.scene import Scene
from crashtriage.runtimes.inductor.kernel_names import kernel_on_stack
from crashtriage.runtimes.inductor.running import running_kernel
from crashtriage.runtimes.inductor.wrapper import WRAPPER_FRAME


def decode(scene: Scene) -> None:
    if node := kernel_on_stack(scene.crash.frames):
        scene.offer_node(node, 0)
    elif has_frame(scene, WRAPPER_FRAME):
        _add_from_the_wrapper(scene)


def _add_from_the_wrapper(scene: Scene) -> None:
    read = partial(running_kernel, crash=scene.crash)
    try:
        running = read_from_callers(scene, read, lambda found: (found.node.ir, found.node.source))
    except Unreadable:
        scene.note_unreadable("Inductor kernel")
        return
    if running is None:
        return
    if scene.offer_node(running.node, depth_of(scene, running.call_index)) and not running.node.source:
        scene.crash.notes.append(
            "The model's line is unknown. If Inductor's cache was used, run once with "
            "`TORCHINDUCTOR_FORCE_DISABLE_CACHES=1`."
        )
