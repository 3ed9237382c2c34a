"""Native code that reads a corrupt heap may itself crash or loop. That must cost only its own part of a report."""

import os
import pickle
import resource
import signal
from collections.abc import Callable
from typing import NoReturn, TypeVar

T = TypeVar("T")
_PATIENCE = 60


def isolated(work: Callable[[], T]) -> T:
    """An error that the work raises comes back as a RuntimeError."""
    ours, theirs = os.pipe()
    pid = os.fork()
    if pid == 0:
        _answer(work, theirs)
    os.close(theirs)
    with open(ours, "rb") as pipe:
        data = pipe.read()
    if os.waitpid(pid, 0)[1]:
        raise ChildProcessError("the code that reads them crashed or hung.")
    answer: tuple[T, str | None] = pickle.loads(data)
    if answer[1] is not None:
        raise RuntimeError(answer[1])
    return answer[0]


def _answer(work: Callable[[], object], descriptor: int) -> NoReturn:
    try:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.alarm(_PATIENCE)
        try:
            data = pickle.dumps((work(), None))
        except Exception as error:
            data = pickle.dumps((None, str(error)))
        with open(descriptor, "wb") as pipe:
            pipe.write(data)
        os._exit(0)
    finally:
        os._exit(1)
