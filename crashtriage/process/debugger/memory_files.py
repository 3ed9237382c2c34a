"""Files for gdb that are on no disk. They hold a process's stacks, and need no temporary folder."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from crashtriage.process.debugger.mi import GdbFailure


class MemoryFiles:
    """Their names are plain, so no name from a core ever reaches gdb's command line."""

    def __init__(self) -> None:
        self._descriptors: list[int] = []

    def holding(self, data: bytes) -> str:
        descriptor = os.memfd_create("crashtriage")
        name = self._name(descriptor)
        try:
            with _no_file_size_limit(), open(descriptor, "wb", closefd=False) as file:
                file.write(data)
        except OSError as error:
            raise GdbFailure(
                f"the stacks could not be copied for gdb ({error.strerror}). Raise the hard limit of `ulimit -f`."
            ) from error
        return name

    def alias(self, path: str) -> str:
        return self._name(os.open(path, os.O_RDONLY))

    def _name(self, descriptor: int) -> str:
        self._descriptors.append(descriptor)
        # Not getpid(): in a pid namespace, /proc may still number processes as the host does.
        return f"/proc/{os.readlink('/proc/self')}/fd/{descriptor}"

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())


@contextmanager
def _no_file_size_limit() -> Iterator[None]:
    """`ulimit -f` is meant for disks, but the kernel applies it to these files too. The program keeps its own."""
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    for wanted in (hard, resource.RLIM_INFINITY):
        with suppress(ValueError, OSError):  # only a privileged process may pass the hard limit
            resource.setrlimit(resource.RLIMIT_FSIZE, (wanted, wanted))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
