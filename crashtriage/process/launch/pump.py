"""The process that copies a program's output, and keeps its start and end.

It lives as long as anything writes, so a daemon that the program leaves behind, or a program that outlives
crashtriage, keeps its output.
"""

import errno
import os
import select
import signal
import termios
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from crashtriage.process.launch.channel import Channel
from crashtriage.process.launch.terminal import Terminal

HEAD_SIZE, TAIL_SIZE = 2 << 20, 8 << 20
CHUNK = 1 << 20
_MOST_DRAINED = 64
_LONGEST_UNFINISHED = 8192
_PIECE_OVERHEAD = 64
_TERMINAL_TICK = 20  # milliseconds; no event tells of a change of modes


@dataclass
class Route:
    source: int
    target: int | None  # None if the output is only kept
    terminal: Terminal | None = None


@dataclass
class Flushed:
    text: bytes = b""
    write_error: str | None = None


class _Kept:
    """Whole lines of each stream, so that stdout and stderr do not cut into each other."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._tail_size = 0
        self._unfinished: dict[int, bytes] = {}

    def add(self, source: int, data: bytes) -> None:
        data = self._unfinished.pop(source, b"") + data
        end = data.rfind(b"\n") + 1
        if 0 < len(data) - end < _LONGEST_UNFINISHED:
            data, self._unfinished[source] = data[:end], data[end:]
        if len(self._head) < HEAD_SIZE:
            self._head += data
            return
        self._tail.append(data)
        self._tail_size += len(data) + _PIECE_OVERHEAD
        while self._tail_size > TAIL_SIZE:
            self._tail_size -= len(self._tail.popleft()) + _PIECE_OVERHEAD

    def text(self) -> bytes:
        return b"".join([self._head, *self._tail, *(line + b"\n" for line in self._unfinished.values())])


def pump(routes: list[Route], control: Channel) -> NoReturn:
    """`control` sends whether the kept text is wanted, and gets a `Flushed`."""
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        needed = {control.fileno(), *(route.source for route in routes), *(route.target for route in routes)}
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - needed:
            with suppress(OSError):
                os.close(descriptor)
        _Pump(routes, control).run()
    finally:
        os._exit(0)


class _Pump:
    def __init__(self, routes: list[Route], control: Channel) -> None:
        self._routes = routes
        self._control: Channel | None = control
        self._kept = _Kept()
        self._write_error: str | None = None
        self._keys_wait = False

    def run(self) -> None:
        while self._routes or self._control:
            has_terminal = any(route.terminal for route in self._routes)
            self._step(_TERMINAL_TICK if has_terminal else None)
            if self._control and self._control.is_ready():
                self._answer(self._control)

    def _step(self, timeout: int | None) -> None:
        events = dict(self._poller().poll(timeout))
        self._keys_wait = False
        for route in list(self._routes):
            at_target = 0 if route.target is None else events.get(route.target, 0)
            if route.source in events:
                self._copy(route)
            elif at_target & (select.POLLERR | select.POLLHUP):
                self._end(route)  # nobody reads any more, and the program's next write must find that out
            elif route.terminal:
                route.terminal.match_modes()
            if route.terminal and route in self._routes and at_target & select.POLLIN:
                route.terminal.pass_key()
                self._keys_wait = True  # until the next tick, as they may be for another reader

    def _poller(self) -> "select.poll":
        poller = select.poll()
        if self._control:
            poller.register(self._control, select.POLLIN)
        for route in self._routes:
            poller.register(route.source, select.POLLIN)
            if route.target is not None:
                wants_keys = route.terminal and not self._keys_wait
                poller.register(route.target, select.POLLIN if wants_keys else 0)
        return poller

    def _copy(self, route: Route) -> None:
        data = b""
        with suppress(OSError, termios.error):  # a pseudo-terminal ends with an error
            data = os.read(route.source, CHUNK)
            if route.terminal:
                data = route.terminal.as_written(data)
        if route.terminal:
            route.terminal.match_modes()
        self._kept.add(route.source, data)
        if not data or not self._write(route, data):
            self._end(route)

    def _write(self, route: Route, data: bytes) -> bool:
        try:
            _write_all(route.target, memoryview(data))
        except OSError as error:
            if error.errno != errno.EPIPE and not route.terminal:
                self._write_error = error.strerror
            return False
        return True

    def _end(self, route: Route) -> None:
        """Closing the source makes the program's writes fail."""
        self._routes.remove(route)
        os.close(route.source)
        if route.target is not None:
            os.close(route.target)

    def _answer(self, control: Channel) -> None:
        try:
            wanted = control.receive()
        except EOFError:
            self._control = None
            return
        # A busy daemon must not hold up the answer for ever.
        for _ in range(_MOST_DRAINED):
            self._step(0)
        control.send(Flushed(self._kept.text() if wanted else b"", self._write_error))


def _write_all(target: int | None, data: memoryview) -> None:
    while data and target is not None:
        try:
            data = data[os.write(target, data) :]
        except BlockingIOError:
            select.select([], [target], [])
