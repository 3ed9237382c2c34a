"""The program, forked and waiting, so that a tracer can take hold before its first instruction."""

import errno
import os
import shutil
import signal
from collections.abc import Iterable
from typing import NoReturn

from crashtriage.process.launch import prctl
from crashtriage.process.launch.options import Launch

NOT_FOUND, NOT_EXECUTABLE = 127, 126


class Child:
    def __init__(self, launch: Launch, streams: dict[int, int], blocked: Iterable[int]) -> None:
        waiting, self._go = os.pipe()
        parent = os.getpid()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.close(self._go)
                prctl.allow_tracing_by_descendants_of(parent)
                for target, descriptor in streams.items():
                    os.dup2(descriptor, target)
                if launch.trial:
                    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                if os.read(waiting, 1):
                    _become(launch.command, launch.environment | launch.injected, blocked)
            finally:
                os._exit(NOT_EXECUTABLE)
        os.close(waiting)

    def release(self) -> None:
        os.write(self._go, b"!")
        os.close(self._go)


def _become(command: list[str], environment: dict[str, str], blocked: Iterable[int]) -> NoReturn:
    # Python changed these for itself. Others that it inherited as ignored, as under nohup, stay so.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        if error.errno == errno.ENOEXEC:  # a script with no #! line, which a shell would run itself
            os.execve("/bin/sh", ["sh", shutil.which(command[0]) or command[0], *command[1:]], environment)
        missing = error.errno == errno.ENOENT
        problem = "not found. Check the name and PATH." if missing else f"{error.strerror}."
        os.write(2, os.fsencode(f"crashtriage: cannot run {command[0]}: {problem}\n"))
        os._exit(NOT_FOUND if missing else NOT_EXECUTABLE)
