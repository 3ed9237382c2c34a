"""Stand between a program and its standard output and error, to keep what it writes."""

import fcntl
import os
import resource
import select
import signal
import stat
from contextlib import suppress

from crashtriage.process.launch.channel import Channel
from crashtriage.process.launch.pump import CHUNK, HEAD_SIZE, TAIL_SIZE, Flushed, Route, pump
from crashtriage.process.launch.terminal import Terminal

_LITTLE_ROOM = 64 << 20


class Output:
    def __init__(self, passed_on: bool) -> None:
        self.program_ends: dict[int, int] = {}  # by the descriptor that each becomes in the program
        self.write_error: str | None = None  # known after a flush
        self._passed_on = passed_on
        self._routes: list[Route] = []
        self._file_starts: dict[int, int] = {}  # of the files that the program writes itself
        streams = [target for target in (1, 2) if not passed_on or os.get_inheritable(target)]
        shared = passed_on and len(streams) == 2 and os.path.sameopenfile(1, 2)
        for target in streams[:1] if shared else streams:
            self._intercept(target)
        if shared and self.program_ends:
            self.program_ends[2] = self.program_ends[1]  # one channel keeps their order
        self.terminals = [route.terminal for route in self._routes if route.terminal]
        self._control, theirs = Channel.pair()
        self._unanswered = 0
        self._pump = os.fork()
        if self._pump == 0:
            pump(self._routes, theirs)
        theirs.close()
        for route in self._routes:
            os.close(route.source)

    def _intercept(self, target: int) -> None:
        if not self._passed_on:
            self._add_pipe(target, None)
        elif os.isatty(target):
            terminal = Terminal(target)
            self.program_ends[target] = terminal.slave
            self._routes.append(Route(terminal.master, target, terminal))
        elif not _may_refuse_writes(target):
            self._add_pipe(target, target)
        elif stat.S_ISREG(os.fstat(target).st_mode):
            self._file_starts[target] = os.fstat(target).st_size

    def _add_pipe(self, stream: int, target: int | None) -> None:
        source, self.program_ends[stream] = os.pipe()
        with suppress(OSError):
            fcntl.fcntl(source, fcntl.F_SETPIPE_SZ, CHUNK)
        self._routes.append(Route(source, target))

    def close_program_ends(self) -> None:
        for descriptor in set(self.program_ends.values()):
            os.close(descriptor)

    def flush(self, wanted: bool = True, timeout: float | None = None) -> bytes:
        """Wait until all that was written so far is passed on, and give what is kept of it."""
        self._control.send(wanted)
        self._unanswered += 1
        answer: object = None
        with suppress(EOFError):
            while self._unanswered and self._control.is_ready(timeout):  # a pager may not be reading
                answer = self._control.receive()
                self._unanswered -= 1
        flushed = answer if isinstance(answer, Flushed) else Flushed()
        self.write_error = self.write_error or flushed.write_error
        if not wanted:
            return b""
        return b"".join([*(_read_back(*entry) for entry in self._file_starts.items()), flushed.text])

    def close(self) -> None:
        self._control.close()
        if not self._passed_on:  # otherwise it serves the program's daemons, and this process is about to end
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self._pump, signal.SIGKILL)
                os.waitpid(self._pump, 0)


def _may_refuse_writes(target: int) -> bool:
    """The program then gets the descriptor itself, since no pipe can give it the same error."""
    poller = select.poll()
    poller.register(target, 0)
    if poller.poll(0) or fcntl.fcntl(target, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
        return True
    status = os.fstat(target)
    if stat.S_ISCHR(status.st_mode):
        return status.st_rdev != os.stat(os.devnull).st_rdev
    if not stat.S_ISREG(status.st_mode):
        return False
    disk = os.fstatvfs(target)
    is_nearly_full = disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < _LITTLE_ROOM
    return is_nearly_full or resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY


def _read_back(descriptor: int, start: int) -> bytes:
    with suppress(OSError), open(f"/proc/self/fd/{descriptor}", "rb") as file:
        file.seek(start)
        head = file.read(HEAD_SIZE)
        file.seek(max(file.tell(), os.fstat(descriptor).st_size - TAIL_SIZE))
        return head + file.read(TAIL_SIZE)
    return b""
