"""The frames that all samples of a running thread share. What lies deeper only happened to be running."""

from array import array
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

from crashtriage.memory.protocols import Memory
from crashtriage.model.crash import Crash, Frame
from crashtriage.model.cycles import fold_cycles
from crashtriage.process.debugger.stacks import StackCapture
from crashtriage.process.debugger.unwinder import Unwinder
from crashtriage.process.elf.address_space import AddressSpace, Mapping
from crashtriage.process.elf.format import PAGE, PF_R, PF_W
from crashtriage.process.elf.process_state import ProcessState, ThreadState
from crashtriage.process.elf.unwind_tables import rules_at
from crashtriage.process.hangs.pictures import Picture, PythonCall, stack_extent

T = TypeVar("T")
_EVALUATION = "_PyEval_EvalFrameDefault"


class _Shared(NamedTuple):
    inner_frames: int  # how many of the first stack's innermost frames are not shared
    moved: bool  # the deepest shared frame was seen at several places


def keep_shared_frames(crash: Crash, node_depth: int | None, pictures: list[Picture], unwinder: Unwinder) -> None:
    """`crash` is of the first picture, and of the thread that is in all of them."""
    thread, space = crash.thread_id or 0, pictures[0].state.space
    with unwinder.session():
        stacks = StackCapture(_side_by_side(pictures, thread), unwinder).unwind()
    own = [frame for frame in crash.frames if not frame.inlined]
    others = [fold_cycles([entry.frame for entry in stack]) for stack in stacks]
    # One that could not be unwound to the end has nothing to line up by.
    whole = [stack for stack in others if stack and own and stack[-1].address == own[-1].address]
    native = _shared([own, *whole], lambda frame: frame.address, lambda frame: _function_start(space, frame))
    python = _shared([picture.python[thread] for picture in pictures if picture.python[thread]], _place, _function)

    physical = [index for index, frame in enumerate(crash.frames) if not frame.inlined]
    start = physical[min(native.inner_frames, len(physical) - 1)] if physical else 0
    outside_python = next((i for i, frame in enumerate(crash.frames) if _EVALUATION in (frame.function or "")), 0)
    depth = start
    if python.moved or python.inner_frames or start > outside_python > 0:
        del crash.python_frames[: python.inner_frames]
        evaluated_at = crash.python_frames[0].native_index if crash.python_frames else None
        start, depth = evaluated_at or outside_python, outside_python + python.inner_frames
    _cut(crash, start, native.moved)
    if node_depth is not None and node_depth < depth:
        crash.node = None


def _cut(crash: Crash, start: int, moved: bool) -> None:
    del crash.frames[:start]
    for python_frame in crash.python_frames:
        if python_frame.native_index is not None:
            python_frame.native_index = max(python_frame.native_index - start, 0)
    if moved and crash.frames and not crash.frames[0].function:
        crash.frames[0].address = crash.frames[0].offset = None  # no one address stands for it
    if crash.node:
        crash.node.tensors = []  # they were read while it ran on


def _shared(
    stacks: Sequence[Sequence[T]], place: Callable[[T], Hashable], function: Callable[[T], Hashable]
) -> _Shared:
    """A frame that is at two places has run, so every call that it made has returned."""
    if not stacks:
        return _Shared(0, False)
    count = 0
    for frames in zip(*map(reversed, stacks), strict=False):
        if len(set(map(function, frames))) > 1:
            break
        count += 1
        if len(set(map(place, frames))) > 1:
            return _Shared(len(stacks[0]) - count, True)
    return _Shared(len(stacks[0]) - count, any(len(stack) > count for stack in stacks))


def _place(call: PythonCall) -> Hashable:
    return call.frame.line, call.state


def _function(call: PythonCall) -> Hashable:
    return call.frame.file, call.frame.function


def _function_start(space: AddressSpace, frame: Frame) -> Hashable:
    """The unwind tables know where a stripped function starts."""
    if frame.function or frame.address is None:
        return (frame.function or "").partition(" [clone")[0]
    rules = rules_at(space.module_at(frame.address), frame.address - 1)
    return frame.module, rules and rules.start


class _MovedStacks:
    def __init__(self, live: Memory) -> None:
        self.stacks: dict[range, bytes] = {}
        self._live = live

    def read(self, address: int, size: int) -> bytes:
        for extent, data in self.stacks.items():
            if address in extent:
                return data[address - extent.start :][:size]
        return self._live.read(address, size)


def _side_by_side(pictures: list[Picture], thread_id: int) -> ProcessState:
    """Each sample becomes a thread with its stack at an unused address, so that gdb unwinds them all in one go."""
    first = pictures[0].state
    memory, mappings = _MovedStacks(first.space.memory), list(first.space.mappings)
    threads: list[ThreadState] = []
    before_widest_gap, _ = max(pairwise(mappings[:-1]), key=lambda pair: pair[1].start - pair[0].end)
    free = before_widest_gap.end + PAGE
    for picture in pictures[1:]:
        thread = picture.thread(thread_id)
        assert thread is not None
        extent = stack_extent(first.space, thread.registers[first.architecture.sp])
        distance = free + extent.start % PAGE - extent.start
        moved = range(extent.start + distance, extent.stop + distance)
        words = array("Q", picture.state.space.read(extent.start, len(extent)))
        memory.stacks[moved] = array("Q", [word + distance if word in extent else word for word in words]).tobytes()
        registers = {name: word + distance if word in extent else word for name, word in thread.registers.items()}
        threads.append(ThreadState(len(threads) + 1, registers))
        mappings.append(Mapping(moved.start, moved.stop, PF_R | PF_W))
        free = moved.stop - moved.stop % PAGE + 2 * PAGE
    return replace(first, threads=threads, space=AddressSpace(memory, mappings, first.space.modules))
