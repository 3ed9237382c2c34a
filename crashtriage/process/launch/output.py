"""Pass a program's output through, and keep its start and end.

The copying is done by a process of its own. It lives as long as anything writes, so a daemon
that the program leaves behind, or a program that outlives crashtriage, keeps its output.
"""

import fcntl
import os
import select
import signal
import socket
import termios
import tty
from collections import deque
from contextlib import suppress
from typing import NoReturn

HEAD_SIZE, TAIL_SIZE = 2 << 20, 8 << 20
_CHUNK = 1 << 20
_MOST_DRAINED = 64


class _Kept:
    """Whole lines of each stream, so that stdout and stderr do not cut into each other."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._tail_size = 0
        self._unfinished: dict[int, bytes] = {}

    def add(self, channel: int, data: bytes) -> None:
        data = self._unfinished.pop(channel, b"") + data
        end = data.rfind(b"\n") + 1
        if 0 < len(data) - end < 8192:
            data, self._unfinished[channel] = data[:end], data[end:]
        if len(self._head) < HEAD_SIZE:
            self._head += data
            return
        self._tail.append(data)
        self._tail_size += len(data) + 64
        while self._tail_size > TAIL_SIZE:
            self._tail_size -= len(self._tail.popleft()) + 64

    def text(self) -> bytes:
        return b"".join([self._head, *self._tail, *(line + b"\n" for line in self._unfinished.values())])


class Output:
    def __init__(self, passed_on: bool) -> None:
        self.program_ends: dict[int, int] = {}  # by the descriptor that each becomes in the program
        self._terminals: list[tuple[int, int]] = []
        routes: dict[int, int | None] = {}
        for target in filter(os.get_inheritable, (1, 2)):
            if target == 2 and self.program_ends and os.path.sameopenfile(1, 2):
                self.program_ends[2] = self.program_ends[1]  # one channel keeps their order
            else:
                ours, self.program_ends[target] = self._channel(target, passed_on)
                routes[ours] = target if passed_on else None
        self._control, theirs = socket.socketpair()
        self._asked = False
        self.pid = os.fork()
        if self.pid == 0:
            _pump(routes, theirs)
        theirs.close()
        for descriptor in routes.keys() - {master for master, _ in self._terminals}:
            os.close(descriptor)

    def _channel(self, target: int, passed_on: bool) -> tuple[int, int]:
        if passed_on and os.isatty(target):
            master, slave = os.openpty()
            # The real terminal will add the carriage returns.
            modes = termios.tcgetattr(target)
            modes[tty.OFLAG] &= ~termios.OPOST
            termios.tcsetattr(slave, termios.TCSANOW, modes)
            self._terminals.append((master, target))
            self.copy_window_size()
            return master, slave
        ours, theirs = os.pipe()
        with suppress(OSError):
            fcntl.fcntl(ours, fcntl.F_SETPIPE_SZ, _CHUNK)
        return ours, theirs

    def copy_window_size(self) -> bool:
        for master, target in self._terminals:
            with suppress(OSError):
                fcntl.ioctl(master, termios.TIOCSWINSZ, fcntl.ioctl(target, termios.TIOCGWINSZ, bytes(8)))
        return bool(self._terminals)

    def close_program_ends(self) -> None:
        for descriptor in set(self.program_ends.values()):
            os.close(descriptor)

    def flush(self, wanted: bool = True, timeout: float | None = None) -> bytes:
        """Wait until all that was written so far is passed on, and give what is kept of it."""
        self._control.settimeout(timeout)
        try:
            if self._asked:  # an earlier wait ran out, as a pager was not reading
                self._receive()
            self._asked = True
            self._control.sendall(b"k" if wanted else b"-")
            return self._receive()
        except OSError:
            return b""

    def _receive(self) -> bytes:
        size = int.from_bytes(self._control.recv(8), "little")
        self._control.settimeout(None)
        self._asked = False
        return self._control.recv(size, socket.MSG_WAITALL) if size else b""

    def close(self) -> None:
        self._control.close()
        for master, _ in self._terminals:
            os.close(master)


def _pump(routes: dict[int, int | None], control: socket.socket) -> NoReturn:
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        kept_open = {*routes, *routes.values(), control.fileno()}
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - kept_open:
            with suppress(OSError):
                os.close(descriptor)
        kept, waiting = _Kept(), {*routes, control.fileno()}
        while waiting:
            ready = select.select(waiting, [], [])[0]
            if control.fileno() not in ready:
                waiting -= _copy(ready, routes, kept)
                continue
            # A busy daemon must not hold up the answer for ever.
            for _ in range(_MOST_DRAINED):
                waiting -= _copy(select.select(waiting - {control.fileno()}, [], [], 0)[0], routes, kept)
            if not _answer(control, kept):
                waiting.remove(control.fileno())
    finally:
        os._exit(0)


def _answer(control: socket.socket, kept: _Kept) -> bool:
    with suppress(OSError):
        if request := control.recv(1):
            text = kept.text() if request == b"k" else b""
            control.sendall(len(text).to_bytes(8, "little") + text)
            return True
    return False


def _copy(channels: list[int], routes: dict[int, int | None], kept: _Kept) -> set[int]:
    """Gives the channels that have ended. Closing one passes a broken pipe on to the program."""
    ended = set()
    for channel in channels:
        try:
            data = os.read(channel, _CHUNK)
            kept.add(channel, data)
            _write_all(routes[channel], memoryview(data))
        except OSError:
            data = b""
        if not data:
            os.close(channel)
            ended.add(channel)
    return ended


def _write_all(target: int | None, data: memoryview) -> None:
    while data and target is not None:
        try:
            data = data[os.write(target, data) :]
        except BlockingIOError:
            select.select([], [target], [])
