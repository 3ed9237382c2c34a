"""Adds the FX node that was being run or converted."""

from __future__ import annotations

from functools import partial

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.python_callers import depth_of, has_frame, read_from_callers
from crashtriage.memory.scene import Scene
from crashtriage.runtimes.fx.running import FX_FRAME, running_node


def decode(scene: Scene) -> None:
    if not has_frame(scene, FX_FRAME):
        return
    read = partial(running_node, fault_address=scene.crash.fault.address)
    try:
        running = read_from_callers(scene, read, lambda found: (found.node.ir, found.node.source))
    except Unreadable:
        scene.note_unreadable("FX node")
        return
    if running:
        scene.offer_node(running.node, depth_of(scene, running.call_index))
