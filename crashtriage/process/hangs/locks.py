"""What a thread in `futex` waits for: one of glibc's locks, another thread's end, the GIL or a Python lock."""

from contextlib import suppress

from crashtriage.common.demangle import demangle
from crashtriage.memory import python_threads
from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.python_calls import is_same_thread
from crashtriage.memory.python_objects import PyObject
from crashtriage.memory.reader import Reader
from crashtriage.model.crash import Frame
from crashtriage.model.hang import Awaited, Wait
from crashtriage.process.elf.address_space import AddressSpace
from crashtriage.process.elf.format import PAGE
from crashtriage.process.hangs.pictures import Picture
from crashtriage.process.hangs.subjects import Subject
from crashtriage.process.hangs.system_calls import CallKind, SystemCall

_RWLOCK_WRITER = 24  # in a pthread_rwlock_t
_RWLOCK_FUTEXES = 8  # there are two, side by side
_COMMAND_BITS, _WAIT, _LOCK_PI = 0x7F, 0, 6
_CONTENDED, _HAS_WAITERS, _OWNER_BITS = 2, 1 << 31, (1 << 30) - 1
_LOCKING_FRAMES = 6


def is_timed(call: SystemCall) -> bool:
    return bool(call.arguments[3])


def futex_wait(subject: Subject, thread: int, call: SystemCall, frames: list[Frame]) -> Wait:
    names = " ".join(frame.function or "" for frame in frames[:_LOCKING_FRAMES])
    with suppress(Unreadable):
        if "pthread_rwlock_" in names:
            return _rwlock(subject, call)
        found = _mutex(subject, call, "pthread_mutex_" in names) or _gil(subject, call)
        found = found or _python_lock(subject, thread, call) or _join(subject, call)
        if found:
            return found
    return Wait(Awaited.CONDITION)


def _held_lock(subject: Subject, awaited: Awaited, address: int, owner: int) -> Wait:
    holder = subject.outer_id(owner)
    name = _variable_at(subject.picture.state.space, address)
    return Wait(awaited, name, holder=holder or owner or None, holder_is_gone=bool(owner) and not holder)


def _mutex(subject: Subject, call: SystemCall, is_named: bool) -> Wait | None:
    address, command, expected = call.arguments[0], call.arguments[1] & _COMMAND_BITS, call.arguments[2] & 0xFFFFFFFF
    space = subject.picture.state.space
    word, _, owner = Reader(space, space).unpack("III", address)
    # A robust mutex, and one that passes priority on, have their owner in the futex itself.
    if command == _LOCK_PI or (expected & _HAS_WAITERS and owner and expected & _OWNER_BITS == owner):
        return _held_lock(subject, Awaited.MUTEX, address, word & _OWNER_BITS)
    if expected != _CONTENDED or not (is_named or (command == _WAIT and subject.outer_id(owner))):
        return None
    wait = _held_lock(subject, Awaited.MUTEX, address, owner)
    # The owner of one in shared memory may be another process's thread.
    wait.holder_is_gone = wait.holder_is_gone and call.arguments[1] != command
    return wait


def _rwlock(subject: Subject, call: SystemCall) -> Wait:
    """Readers leave no trace of who they are."""
    futex, space = call.arguments[0], subject.picture.state.space
    address = futex - futex % 8 - _RWLOCK_FUTEXES
    (writer,) = Reader(space, space).unpack("I", address + _RWLOCK_WRITER)
    wait = _held_lock(subject, Awaited.RWLOCK, address, writer)
    return Wait(Awaited.RWLOCK) if wait.holder_is_gone else wait


def _variable_at(space: AddressSpace, address: int) -> str | None:
    """Zeroed variables lie in memory that follows their library's file."""
    module = next((module for module in reversed(space.modules) if module.base <= address), None)
    found = module.image.variable_at(address - module.bias) if module and module.image else None
    if found is None:
        return None
    name, offset = demangle(found[0]), found[1]
    return f"{name}+{offset}" if offset else name


def _gil(subject: Subject, call: SystemCall) -> Wait | None:
    picture = subject.picture
    ident = picture.heap and python_threads.gil_holder(picture.heap, call.arguments[0], picture.python_states)
    return Wait(Awaited.GIL, holder=_thread_with(picture, ident)) if ident else None


def _thread_with(picture: Picture, ident: int) -> int | None:
    threads = picture.state.threads
    return next((thread.id for thread in threads if is_same_thread(ident, picture.thread_pointer(thread))), None)


def _python_lock(subject: Subject, thread: int, call: SystemCall) -> Wait | None:
    calls = subject.picture.calls[thread]
    # `threading` makes conditions and joins out of locks that nobody holds.
    if not calls or calls[0].file.endswith("/threading.py"):
        return None
    lock = python_threads.awaited_lock(calls[0], call.arguments[0])
    if lock is None:
        return None
    if lock.address not in subject.lock_holders:
        subject.lock_holders[lock.address] = _lock_holder(subject, lock)
    return Wait(Awaited.PYTHON_LOCK, python_threads.name_of(lock, calls), holder=subject.lock_holders[lock.address])


def _lock_holder(subject: Subject, lock: PyObject) -> int | None:
    """A plain lock does not know its holder, but a `with` statement shows it."""
    if ident := python_threads.recorded_owner(lock):
        return _thread_with(subject.picture, ident)
    holders = []
    for thread, calls in subject.picture.calls.items():
        entered = python_threads.times_entered(calls, lock)
        if entered and _waits_for(subject, thread, lock) and python_threads.is_entering(calls[0], lock):
            entered -= 1
        if entered:
            holders.append(thread)
    return holders[0] if len(holders) == 1 else None


def _waits_for(subject: Subject, thread: int, lock: PyObject) -> bool:
    call = subject.activity(thread).usual_call
    if call is None or call.kind is not CallKind.FUTEX or _gil(subject, call):
        return False
    return python_threads.awaited_lock(subject.picture.calls[thread][0], call.arguments[0]) == lock


def _join(subject: Subject, call: SystemCall) -> Wait | None:
    """The kernel clears a word in a thread's own record when it ends. Until then, that word is the thread's id."""
    picture, joined = subject.picture, subject.outer_id(call.arguments[2] & 0xFFFFFFFF)
    thread = picture.thread(joined) if joined else None
    if thread is None or abs(call.arguments[0] - picture.thread_pointer(thread)) > PAGE:
        return None
    return Wait(Awaited.THREAD, holder=joined)
