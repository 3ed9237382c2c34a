"""Adds the ONNX node that ONNX Runtime was running or optimising, and the phase."""

from __future__ import annotations

import logging
import re
from typing import NamedTuple

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import Reader, valid
from crashtriage.memory.scene import Scene, StoppedThread
from crashtriage.memory.stacks import depths_in, register_pointers, stack_pointers, stack_top
from crashtriage.model.crash import Activity
from crashtriage.model.enums import Component, Phase
from crashtriage.runtimes.onnxruntime import graph

_log = logging.getLogger(__name__)
_LIBRARY = re.compile(r"(lib)?onnxruntime")
_SEARCHED_STACK, _LARGEST_STACK = 64 << 10, 1 << 20
_MOST_CALLERS = 4


class _Call(NamedTuple):
    """A thread's call of a kernel."""

    held: StoppedThread
    context: int
    is_certain: bool


def decode(scene: Scene) -> None:
    crashed = scene.threads[0]
    depths = depths_in(crashed, _LIBRARY)
    if not depths:
        return
    reader = scene.new_reader()
    try:
        _add_findings(scene, reader, depths)
    except Unreadable:
        scene.note_unreadable("ONNX node")


def _add_findings(scene: Scene, reader: Reader, depths: list[int]) -> None:
    crashed = scene.threads[0]
    call = _own_call(reader, crashed) or _call_served(scene, reader)
    optimisation = _optimisation(reader, call.held if call else crashed)
    if optimisation:
        scene.crash.activity = Activity(Phase.GRAPH_PASSES, component=Component.ONNXRUNTIME, step=optimisation)
    if call:
        node = graph.node_of(reader, graph.kernel_of(reader, call.context))
        node.suspected = not call.is_certain
        if scene.offer_node(node, depths[0]) and call.is_certain and not optimisation:
            scene.crash.activity = Activity(Phase.RUNTIME, component=Component.ONNXRUNTIME)
        return
    _log.debug("no ONNX Runtime kernel is running, so a node in a register is only a suspect")
    # What optimises a node, makes its kernel or packs its weights may hold the node's neighbours too.
    for node in valid(lambda address: graph.node_or_its_kernel(reader, address), register_pointers(crashed, depths)):
        node.suspected = True
        scene.offer_node(node, depths[0])
        return


def _own_call(reader: Reader, held: StoppedThread) -> _Call | None:
    """A kernel's context lives on the stack. The innermost one goes before that of an enclosing If or Loop."""
    top = stack_top(held)
    in_registers = set(register_pointers(held, depths_in(held, _LIBRARY)))
    pointers = in_registers.union(stack_pointers(reader, top, _SEARCHED_STACK))
    on_stack = sorted(pointer for pointer in pointers if top <= pointer < top + _LARGEST_STACK)

    def call_at(context: int) -> _Call:
        return _Call(held, context, graph.kernel_of(reader, context) in in_registers or context in in_registers)

    calls = list(valid(call_at, [pointer for pointer in on_stack if graph.is_context(reader, pointer)]))
    return min(calls, key=lambda call: not call.is_certain, default=None)


def _call_served(scene: Scene, reader: Reader) -> _Call | None:
    """A pool's thread works on a task that lies in the stack of the thread that called the kernel."""
    worker = scene.threads[0]
    if worker.thread.python_frames:
        return None
    callers = [held for held in scene.threads[1:] if depths_in(held, _LIBRARY)]
    tops = {_stack_register(held): held for held in callers}
    tried: set[int] = set()
    for pointer in register_pointers(worker, depths_in(worker, _LIBRARY)):
        top = max((top for top in tops if top <= pointer < top + _SEARCHED_STACK), default=None)
        if top is None or top in tried or len(tried) >= _MOST_CALLERS:
            continue
        tried.add(top)
        if call := _own_call(reader, tops[top]):
            return call
    return None


def _stack_register(held: StoppedThread) -> int:
    return held.registers.get("rsp") or held.registers.get("sp", 0)


def _optimisation(reader: Reader, held: StoppedThread) -> str | None:
    pointers = register_pointers(held, depths_in(held, _LIBRARY))
    return next(filter(None, (graph.transformer_name(reader, pointer) for pointer in pointers)), None)
