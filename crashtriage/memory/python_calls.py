"""The Python calls in progress on a thread, with their variables as objects."""

from __future__ import annotations

from functools import cached_property
from typing import Iterator, NamedTuple

from crashtriage.memory.python_lines import lines_before
from crashtriage.memory.python_objects import Heap, PyObject, Table, present
from crashtriage.memory.reader import is_pointer, require

_MOST_THREADS, _MOST_CALLS, _MOST_VARIABLES_SEARCHED = 4096, 300, 2000
_THREAD_NEXT = 8
_THREAD_RECORD = 4096  # the thread pointer is at the start of the record that `pthread_self` gives, or just past it
_BYTECODE_COPY = 72  # a frame's tlbc_index
_IS_ENTRY = 68  # in a frame of 3.11
_REFERENCE_TAG = 3  # from 3.14, a frame keeps flags in the low bits of its references
_PUBLISHED_FIRST_INTERPRETER, _PUBLISHED_FIRST_THREAD = 40, 72  # in _Py_DebugOffsets, from 3.13


class _Layout(NamedTuple):
    """Offsets in a PyThreadState, then in a frame."""

    thread_id: int
    current_frame: int
    previous: int
    code: int
    globals: int
    instruction: int
    variables: int


_LAYOUTS = {
    10: _Layout(176, 24, 24, 32, 48, 96, 352),
    11: _Layout(152, 56, 48, 32, 8, 56, 72),
    12: _Layout(136, 56, 8, 0, 24, 56, 72),
    13: _Layout(152, 72, 8, 0, 24, 56, 72),
    14: _Layout(152, 72, 8, 0, 24, 56, 80),
}
_LIST_HEADS = {10: (32, 8), 11: (40, 16), 12: (40, 72)}  # of interpreters in the runtime, and of threads in one
_IN_C_FRAME = {11: 8, 12: 0}  # these versions reach the current frame through a _PyCFrame


class Call:
    def __init__(self, heap: Heap, frame: int, code: PyObject) -> None:
        self.heap = heap
        self.code = code
        self.file = code["co_filename"].text()
        self.function = code["co_name"].text()
        self._frame = frame
        self._layout = _LAYOUTS[heap.minor]

    def is_in(self, file_ending: str, *functions: str) -> bool:
        return self.function in functions and self.file.endswith(file_ending)

    @cached_property
    def line(self) -> int:
        heap, place = self.heap, self._frame + self._layout.instruction
        if heap.minor == 10:
            (instruction,) = heap.reader.unpack("i", place)
        else:
            instruction = (heap.reader.word(place) - self._bytecode()) // 2
            require(0 <= instruction < self.code.field(0))
        table = self.code["co_linetable"].content()
        return self.code.number_member("co_firstlineno", "i") + lines_before(table, instruction, heap.minor)

    def _bytecode(self) -> int:
        """It follows the code object's fixed part. Without the GIL, that part ends with a list of threads' copies."""
        reader, end = self.heap.reader, self.code.address + self.code.type.size
        if not self.heap.is_free_threaded or self.heap.minor < 14:
            return end
        (copy,) = reader.unpack("i", self._frame + _BYTECODE_COPY)
        return reader.word(reader.word(end - 8) + 8 + 8 * copy)

    @property
    def is_entry(self) -> bool:
        """Whether C code called it, so that it has a native frame of its own."""
        reader, minor = self.heap.reader, self.heap.minor
        if minor < 12:
            return minor == 10 or reader.engaged(self._frame + _IS_ENTRY)
        previous = reader.word(self._frame + self._layout.previous)
        return not previous or _code_in(self.heap, previous) is None

    def globals(self) -> Table:
        return self.heap.at(self.heap.reader.word(self._frame + self._layout.globals)).table()

    @cached_property
    def _names(self) -> tuple[int, ...]:
        code, heap = self.code, self.heap
        if heap.minor == 10:
            return code["co_varnames"].addresses() + code["co_cellvars"].addresses() + code["co_freevars"].addresses()
        # co_localsplusnames is no attribute, and lies two words before co_filename.
        return heap.at(heap.reader.word(code.address + code.type.members["co_filename"].offset - 16)).addresses()

    @cached_property
    def _bound(self) -> list[tuple[int, int]]:
        """Generated code sets what it no longer needs to None, so few of its many variables are left."""
        values = self.heap.reader.words(self._frame + self._layout.variables, len(self._names))
        none = self.heap.reader.symbols.address_of("_Py_NoneStruct", self.heap.module)
        pairs = zip(self._names, (value & ~_REFERENCE_TAG for value in values))
        return [(name, value) for name, value in pairs if value and value != none]

    def variables(self) -> list[tuple[str, PyObject]]:
        bound = self._bound[:_MOST_VARIABLES_SEARCHED]
        return [(self.heap.key_text(key) or "", self.heap.at(value)) for key, value in bound if is_pointer(value)]

    def operands(self) -> tuple[int, ...]:
        """The addresses on the call's value stack. Those past its top are left over from earlier."""
        start = self._frame + self._layout.variables + 8 * len(self._names)
        words = self.heap.reader.words(start, self.code.number_member("co_stacksize", "i"))
        return tuple(word & ~_REFERENCE_TAG for word in words)

    def get(self, name: str) -> PyObject | None:
        """A variable of this call. One that is unset and one that is None both give None."""
        first_and_last = self._bound[:1] + self._bound[:0:-1]
        for key, address in first_and_last[:_MOST_VARIABLES_SEARCHED]:
            if self.heap.key_text(key) == name:
                value = self.heap.at(address)
                return self.heap.at(value.field(0)) if value.type_name == "cell" else value
        return None

    def __getitem__(self, name: str) -> PyObject:
        return present(self.get(name))


def calls_of(heap: Heap, thread_pointer: int) -> list[Call]:
    """The innermost calls of one thread, innermost first."""
    for state in thread_states(heap):
        if is_same_thread(thread_ident(heap, state), thread_pointer) and (calls := list(calls_in(heap, state))):
            return calls
    return []


def thread_ident(heap: Heap, state: int) -> int:
    """Its `pthread_t`."""
    return heap.reader.word(state + _LAYOUTS[heap.minor].thread_id)


def is_same_thread(ident: int, thread_pointer: int) -> bool:
    return 0 <= thread_pointer - ident < _THREAD_RECORD


def thread_states(heap: Heap) -> Iterator[int]:
    reader = heap.reader
    runtime = reader.symbols.address_of("_PyRuntime", heap.module) or 0
    if heap.minor in _LIST_HEADS:
        first_interpreter, first_thread = _LIST_HEADS[heap.minor]
    else:
        first_interpreter = reader.word(runtime + _PUBLISHED_FIRST_INTERPRETER)
        first_thread = reader.word(runtime + _PUBLISHED_FIRST_THREAD)
    state = reader.word(reader.word(runtime + first_interpreter) + first_thread)
    for _ in range(_MOST_THREADS):
        if not state:
            return
        yield state
        state = reader.word(state + _THREAD_NEXT)


def frames_in(heap: Heap, state: int) -> Iterator[int]:
    reader, layout = heap.reader, _LAYOUTS[heap.minor]
    frame = reader.word(state + layout.current_frame)
    if heap.minor in _IN_C_FRAME:
        frame = reader.word(frame + _IN_C_FRAME[heap.minor])
    for _ in range(_MOST_CALLS):
        if not frame:
            return
        yield frame
        frame = reader.word(frame + layout.previous)


def calls_in(heap: Heap, state: int) -> Iterator[Call]:
    for frame in frames_in(heap, state):
        if code := _code_in(heap, frame):
            yield Call(heap, frame, code)


def _code_in(heap: Heap, frame: int) -> PyObject | None:
    """Where C enters the interpreter, it leaves a frame that runs nothing."""
    code = heap.at(heap.reader.word(frame + _LAYOUTS[heap.minor].code) & ~_REFERENCE_TAG)
    return code if code.type_name == "code" and code["co_filename"].text() != "<shim>" else None
