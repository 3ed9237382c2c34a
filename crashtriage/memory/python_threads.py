"""What Python's threads wait for and hold: the GIL, and the locks of `threading`."""

from __future__ import annotations

from contextlib import suppress
from typing import Container, Iterator, Sequence

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.python_calls import Call, thread_ident
from crashtriage.memory.python_objects import Flag, Heap, PyObject
from crashtriage.memory.reader import attempt, is_pointer, valid

_LOCK_TYPES = ("_thread.lock", "_thread.RLock")
_METHOD_TYPES = ("builtin_function_or_method", "builtin_method")
_METHOD_DEFINITION, _METHOD_SELF = 0, 8
_RLOCK_OWNER, _LOCKED_WITH_WAITERS = 8, 3  # the second is a state of a PyMutex
_GIL_CONDITION, _CONDITION_SIZE = 32, 48  # in _gil_runtime_state; of a pthread_cond_t
_LONGEST_INTERVAL = 1 << 40  # between switches, in microseconds
_NUMBERS = {"int": "qI", "float": "Q"}  # the first digit is enough
_MOST_NAMES, _MOST_OWNERS, _MOST_CALLS_SEARCHED = 500, 100, 8
_WITH_SEMAPHORES = 12  # up to this release, a lock points to the semaphore that its waiters sleep on


def gil_holder(heap: Heap, futex: int, states: Container[int]) -> int | None:
    """The holder's `pthread_t`, if this futex is part of the GIL. A stripped Python has no `take_gil` to tell by."""
    last = futex - futex % 8 - _GIL_CONDITION
    for gil in range(last, last - _CONDITION_SIZE, -8):
        interval, holder, locked = heap.reader.unpack("QQi", gil)
        if holder in states and locked == 1 and interval < _LONGEST_INTERVAL:
            return thread_ident(heap, holder)
    return None


def awaited_lock(call: Call, futex: int) -> PyObject | None:
    """The lock that the innermost call is acquiring. It, or a method of it, is among the call's operands."""
    locks = [lock for lock in valid(_lock_in, _operands(call)) if lock]
    if call.heap.minor > _WITH_SEMAPHORES:
        contended = [lock for lock in locks if lock.field(0) & 0xFF == _LOCKED_WITH_WAITERS]
        if contended:
            return contended[-1]
    return next((lock for lock in locks if lock.field(0) == futex), None)


def recorded_owner(lock: PyObject) -> int | None:
    """The `pthread_t` that holds an `RLock`."""
    return lock.field(_RLOCK_OWNER) if lock.type_name == "_thread.RLock" else None


def times_entered(calls: Sequence[Call], lock: PyObject) -> int:
    """A `with` statement keeps its lock's `__exit__` among the operands, from just before it acquires the lock."""

    def exit_of_lock(operand: PyObject) -> int:
        return operand.address if _is_exit(operand) and _lock_in(operand) == lock else 0

    return len({address for call in calls for address in valid(exit_of_lock, _operands(call)) if address})


def is_entering(call: Call, lock: PyObject) -> bool:
    """Whether the call waits in a `with` statement, rather than in `acquire`."""
    operands = list(valid(lambda operand: (_lock_in(operand), _is_exit(operand)), _operands(call)))
    return next((is_exit for owner, is_exit in reversed(operands) if owner == lock), False)


def _operands(call: Call) -> Iterator[PyObject]:
    """Those past the top of the stack may have been freed."""
    addresses: tuple[int, ...] = attempt(call.operands, ())
    for address in addresses:
        with suppress(Unreadable):
            if is_pointer(address) and call.heap.reader.word(address):
                yield call.heap.at(address)


def _lock_in(operand: PyObject) -> PyObject | None:
    owner = operand.heap.at(operand.field(_METHOD_SELF)) if operand.type_name in _METHOD_TYPES else operand
    return owner if owner.type_name in _LOCK_TYPES else None


def _is_exit(operand: PyObject) -> bool:
    if operand.type_name not in _METHOD_TYPES:
        return False
    reader = operand.heap.reader
    return reader.c_string(reader.word(operand.field(_METHOD_DEFINITION)), 32) == b"__exit__"


def name_of(wanted: PyObject, calls: Sequence[Call]) -> str | None:
    """As the waiting code knows it: `cache_lock` or `self.lock`. A global name is the same for every thread."""
    for call in calls[:_MOST_CALLS_SEARCHED]:
        with suppress(Unreadable):
            named = [(key.text(), value) for key, value in call.globals().items(_MOST_NAMES) if key.has(Flag.STR)]
            variables = _variables(call)
            if name := _among([*named, *variables], wanted) or _among(_attributes(variables[:_MOST_OWNERS]), wanted):
                return name
    return None


def _variables(call: Call) -> list[tuple[str, PyObject]]:
    """With what a closure shares in place of its cell."""
    found = []
    for name, value in call.variables():
        with suppress(Unreadable):
            found.append((name, value.heap.at(value.field(0)) if value.type_name == "cell" else value))
    return found


def _among(named: Sequence[tuple[str, PyObject]], wanted: PyObject) -> str | None:
    return next((name for name, value in named if value.address == wanted.address), None)


def _attributes(variables: Sequence[tuple[str, PyObject]]) -> list[tuple[str, PyObject]]:
    found = []
    for name, owner in variables:
        with suppress(Unreadable):
            found += [(f"{name}.{key.text()}", value) for key, value in owner.attributes().items(_MOST_NAMES)]
    return found


def thread_name(calls: Sequence[Call]) -> str | None:
    """Before 3.14, the name that `threading` gives a thread is not the kernel's."""
    for call in calls[-2:]:
        if call.is_in("/threading.py", "_bootstrap", "_bootstrap_inner"):
            with suppress(Unreadable):
                return call["self"]["_name"].text()
    return None


def joined_thread(calls: Sequence[Call]) -> int | None:
    """The id of the thread that `Thread.join` waits for."""
    for call in calls[:2]:
        if call.is_in("/threading.py", "join"):
            with suppress(Unreadable):
                return call["self"]["_native_id"].integer()
    return None


def text_at(call: Call, path: str) -> str:
    """The string that a path such as `self.file` leads to."""
    variable, *attributes = path.split(".")
    value = call[variable]
    for name in attributes:
        value = value[name]
    return value.text()


def texts_at_hand(call: Call) -> list[str]:
    """The strings among a call's variables, and among the globals that its code names."""
    with suppress(Unreadable):
        table = call.globals()
        named = [table.get(name.text()) for name in call.code["co_names"].items(_MOST_NAMES)]
        values = [*(value for _, value in _variables(call)), *filter(None, named)]
        return list(valid(PyObject.text, values))
    return []


def turns_left(call: Call) -> dict[int, int]:
    """Of each `for` loop over a range that the call is in, by the address of its iterator."""
    turns = {}
    for operand in _operands(call):
        with suppress(Unreadable):
            if operand.type_name == "range_iterator":
                fields = call.heap.reader.words(operand.body, 4)
                # From 3.12 the length counts down. Before, an index counted up.
                turns[operand.address] = fields[2] if call.heap.minor >= 12 else fields[3] - fields[0]
    return turns


def values_in(variables: Sequence[tuple[object, PyObject]]) -> tuple[int, ...]:
    """To compare with later ones. A new number often takes the address of the one that it replaces."""
    numbers = (value for _, value in variables if value.type_name in ("int", "float"))
    digits = [word for number in numbers for word in number.heap.reader.unpack(_NUMBERS[number.type_name], number.body)]
    return (*(value.address for _, value in variables), *digits)
