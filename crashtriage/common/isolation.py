"""Native code that reads damaged data may itself crash or loop. That must cost only its own part of a report."""

import os
import pickle
import resource
import signal
from collections.abc import Callable
from typing import NoReturn, TypeVar

T = TypeVar("T")
_PATIENCE = 60


def isolated(work: Callable[[], T], processor_seconds: float = _PATIENCE) -> T:
    """Do the work in a child. Its error comes back as a RuntimeError, and its death as a ChildProcessError."""
    ours, theirs = os.pipe()
    pid = os.fork()
    if pid == 0:
        _answer(work, theirs, processor_seconds)
    os.close(theirs)
    with open(ours, "rb") as pipe:
        data = pipe.read()
    if os.waitpid(pid, 0)[1]:
        raise ChildProcessError("the code that reads them crashed or hung.")
    answer: tuple[T, str | None] = pickle.loads(data)
    result, error = answer
    if error is not None:
        raise RuntimeError(error)
    return result


def _answer(work: Callable[[], object], descriptor: int, processor_seconds: float) -> NoReturn:
    try:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _die_after(signal.ITIMER_REAL, signal.SIGALRM, _PATIENCE)
        _die_after(signal.ITIMER_PROF, signal.SIGPROF, processor_seconds)
        try:
            data = pickle.dumps((work(), None))
        except Exception as error:
            data = pickle.dumps((None, str(error)))
        with open(descriptor, "wb") as pipe:
            pipe.write(data)
        os._exit(0)
    finally:
        os._exit(1)


def _die_after(timer: int, number: int, seconds: float) -> None:
    # The parent may block or handle the timer's signal, and a Python handler never interrupts native code.
    signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.setitimer(timer, seconds)
