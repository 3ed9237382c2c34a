"""A process at one moment: its registers, and a copy of its stacks. The rest is read from the running process."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from crashtriage.memory.protocols import Memory, Unreadable
from crashtriage.memory.python_calls import Call, calls_in, frames_in, is_same_thread, thread_ident, thread_states
from crashtriage.memory.python_objects import Heap
from crashtriage.memory.python_threads import turns_left, values_in
from crashtriage.memory.reader import Reader, attempt
from crashtriage.model.crash import PythonFrame
from crashtriage.process.capture.python_frames import PythonStack, interpreter_module, live_threads
from crashtriage.process.debugger.snapshot import OTHER_STACK_LIMIT, RED_ZONE
from crashtriage.process.elf.address_space import AddressSpace
from crashtriage.process.elf.format import PAGE
from crashtriage.process.elf.process_state import ProcessState, ThreadState
from crashtriage.process.hangs.pause import Registers, paused
from crashtriage.process.hangs.system_calls import SystemCall, current_call
from crashtriage.process.launch import procfs
from crashtriage.signature.stackless import is_installed

_log = logging.getLogger(__name__)
_THREADS_AT_ONCE = 64
_MOST_GLOBALS = 300
_FRAME_SIZE = 1024  # enough for the variables of most Python frames


class CopiedMemory:
    """Pages that were copied during the pause hide those of the running process."""

    def __init__(self, live: Memory) -> None:
        self.is_copying = False  # whatever is read
        self._live = live
        self._pages: dict[int, bytes] = {}

    def copy(self, start: int, end: int) -> None:
        first = start - start % PAGE
        if all(page in self._pages for page in range(first, end, PAGE)):
            return
        data = self._live.read(first, end - first + -end % PAGE)
        for offset in range(0, len(data), PAGE):
            self._pages[first + offset] = data[offset : offset + PAGE]

    def read(self, address: int, size: int) -> bytes:
        if self.is_copying:
            self.copy(address, address + size)
        skipped = address % PAGE
        pages = range(address - skipped, address + size, PAGE)
        if not any(page in self._pages for page in pages):
            return self._live.read(address, size)
        data = b"".join(self._pages.get(page) or self._live.read(page, PAGE) for page in pages)
        return data[skipped : skipped + size]


@dataclass
class PythonCall:
    frame: PythonFrame
    is_entry: bool
    state: object  # two pictures differ in it only if this very call ran between them
    values: object  # of its variables, which other code may change too if they are global
    turns_left: dict[int, int]


@dataclass
class Picture:
    state: ProcessState
    pause: float = 0.0  # in seconds
    heap: Heap | None = None
    python_states: dict[int, int] = field(default_factory=dict)  # each PyThreadState, with its `pthread_t`
    system_calls: dict[int, SystemCall | None] = field(default_factory=dict)  # just before the pause
    calls: dict[int, list[Call]] = field(default_factory=dict)
    python: dict[int, list[PythonCall]] = field(default_factory=dict)  # innermost first

    threads: dict[int, ThreadState] = field(default_factory=dict)  # the main one first

    def thread(self, thread_id: int) -> ThreadState | None:
        return self.threads.get(thread_id)

    def thread_pointer(self, thread: ThreadState) -> int:
        return thread.registers.get(self.state.architecture.thread_pointer, 0)

    def python_state(self, registers: dict[str, int]) -> int | None:
        pointer = registers.get(self.state.architecture.thread_pointer, 0)
        return next((state for state, ident in self.python_states.items() if is_same_thread(ident, pointer)), None)

    def with_first(self, thread_id: int) -> ProcessState:
        return replace(self.state, threads=sorted(self.state.threads, key=lambda thread: thread.id != thread_id))

    def python_stacks(self, state: ProcessState) -> dict[int, PythonStack]:
        """For `Capture`. pystack knows more releases of Python, but can only read the process as it is now."""
        if self.heap is None:
            return live_threads(state)
        version = f"3.{self.heap.minor}"
        return {thread.own_id: PythonStack(version, _grouped(self.python[thread.id])) for thread in state.threads}


def _grouped(calls: list[PythonCall]) -> list[list[PythonFrame]]:
    groups: list[list[PythonFrame]] = []
    for call in reversed(calls):
        if call.is_entry or not groups:
            groups.append([])
        groups[-1].append(replace(call.frame))
    return groups


def take_picture(live: ProcessState, threads: list[int]) -> Picture:
    memory = CopiedMemory(live.space.memory)
    space = live.space.with_memory(memory)
    heap = _heap(live, space)
    picture = Picture(replace(live, space=space, threads=[]), heap=heap)
    if heap:
        with suppress(Unreadable):
            for state in thread_states(heap):
                picture.python_states[state] = thread_ident(heap, state)
    picture.system_calls = {thread: current_call(thread) for thread in threads}
    running_first = sorted(threads, key=lambda thread: picture.system_calls[thread] is not None)
    stopped: Registers = {}
    memory.is_copying = True
    for start in range(0, len(threads), _THREADS_AT_ONCE):
        pause = paused(running_first[start : start + _THREADS_AT_ONCE], partial(_copy, picture, memory, stopped))
        picture.pause = max(picture.pause, pause)
    memory.is_copying = False
    _add_threads(picture, threads, stopped)
    return picture


def _copy(picture: Picture, memory: CopiedMemory, stopped: Registers, threads: Registers, deadline: float) -> None:
    """Running threads go first. If time runs out, the stacks of sleeping ones can still be read later."""
    stopped.update(threads)
    for thread in sorted(threads, key=lambda thread: picture.system_calls[thread] is not None):
        if time.monotonic() > deadline:
            return
        extent = stack_extent(picture.state.space, threads[thread][picture.state.architecture.sp])
        state = picture.python_state(threads[thread])
        with suppress(Unreadable):
            memory.copy(extent.start, extent.stop)
            for frame in frames_in(picture.heap, state) if picture.heap and state else ():
                with suppress(Unreadable):
                    memory.copy(frame, frame + _FRAME_SIZE)


def _heap(live: ProcessState, space: AddressSpace) -> Heap | None:
    interpreter = interpreter_module(live)
    if interpreter is None or interpreter.problem:
        return None
    space.address_of("_PyRuntime", interpreter.name)  # the first look-up is too slow for the pause
    return attempt(lambda: Heap(Reader(space, space), interpreter.name), None)


def stack_extent(space: AddressSpace, stack_pointer: int) -> range:
    mapping = space.stack_mapping(stack_pointer)
    if mapping is None:
        return range(0)
    start = max(mapping.start, stack_pointer - RED_ZONE)
    return range(start - start % 8, min(mapping.end, start - start % 8 + OTHER_STACK_LIMIT))


def _add_threads(picture: Picture, threads: list[int], stopped: Registers) -> None:
    architecture = picture.state.architecture
    for thread_id in threads:
        registers = stopped.get(thread_id)
        if registers is None and (call := picture.system_calls[thread_id]):
            _log.debug("thread %d did not stop, so only its sp and pc are known", thread_id)
            registers = {architecture.sp: call.sp, architecture.pc: call.pc}
        if registers is None:
            continue
        thread = ThreadState(thread_id, registers)
        procfs.add_names(picture.state.pid, thread)
        picture.state.threads.append(thread)
        picture.threads[thread_id] = thread
        calls: list[Call] = []
        if picture.heap and (state := picture.python_state(registers)):
            with suppress(Unreadable):
                calls = list(calls_in(picture.heap, state))
        picture.calls[thread_id] = calls
        picture.python[thread_id] = list(map(_python_call, calls))


def _python_call(call: Call) -> PythonCall:
    frame = PythonFrame(call.file, attempt(lambda: call.line, None), call.function)
    values: object = attempt(lambda: values_in(call.variables()), None)
    state = values, attempt(call.operands, None)
    if call.function == "<module>" and not is_installed(frame):
        values = attempt(lambda: values_in(call.globals().items(_MOST_GLOBALS)), None)
    return PythonCall(frame, attempt(lambda: call.is_entry, False), state, values, turns_left(call))
