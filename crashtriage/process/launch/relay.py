"""Pass on a signal that the supervisor received, unless the program got it too.

This runs in the monitor, which is in the same process group: a signal that it gets as well was sent to the whole group.
"""

import os
import signal
import time
from collections import Counter, defaultdict, deque
from contextlib import suppress

from crashtriage.process.launch.channel import Channel
from crashtriage.process.launch.signal_queue import SignalQueue
from crashtriage.process.launch.signals import CATCHABLE, Received
from crashtriage.process.launch.terminal import Terminal

# Service managers signal one process after another. They reach the program within this time.
_GRACE = 0.05
_MOST_SIGHTINGS = 1024


class _Sightings:
    """When signals were seen. Each sighting accounts for one signal that the supervisor received."""

    def __init__(self) -> None:
        self._times: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=_MOST_SIGHTINGS))

    def add(self, number: int) -> None:
        self._times[number].append(time.monotonic())

    def take(self, received: Received) -> bool:
        times = self._times[received.number]
        while times:
            if times.popleft() >= received.since - _GRACE:
                return True
        return False


class Relay:
    def __init__(self, program: int, terminals: list[Terminal], channel: Channel) -> None:
        self._program, self._terminals, self._channel = program, terminals, channel
        self._queue = SignalQueue(CATCHABLE)
        self._supervisor = os.getppid()
        self._to_group, self._to_program = _Sightings(), _Sightings()
        self._due: deque[tuple[float, Received]] = deque()
        self._sent: Counter[int] = Counter()

    def offer(self, received: Received) -> None:
        self._due.append((time.monotonic() + _GRACE, received))

    def wait(self, timeout: float, sees_deliveries: bool) -> None:
        """Until a traced process changes, a message comes or a signal does."""
        for arrival in self._queue.wait(timeout, self._channel):
            if arrival.number != signal.SIGCHLD or arrival.code <= 0:
                self._to_group.add(arrival.number)
            if arrival.number in (signal.SIGWINCH, signal.SIGCONT):
                self._copy_window_size()
            if arrival.number == signal.SIGWINCH and self._terminals and not sees_deliveries:
                self._send(signal.SIGWINCH)  # the program may have asked for the size before it was copied
        while self._due and self._due[0][0] <= time.monotonic():
            self._settle(self._due.popleft()[1])

    def delivering(self, number: int, to_program: bool) -> None:
        """A traced process is about to get this signal."""
        if number == signal.SIGWINCH:
            self._copy_window_size()
        if not to_program or number == signal.SIGCONT:  # it may have stopped again since the last one
            return
        if self._sent[number]:
            self._sent[number] -= 1
        else:
            self._to_program.add(number)

    def _settle(self, received: Received) -> None:
        to_group, to_program = self._to_group.take(received), self._to_program.take(received)
        if to_program:
            return
        if not to_group:
            self._send(received.number)
            return
        # A program such as `timeout` makes a group of its own. Alone, it would have led this one and stayed in it.
        with suppress(ProcessLookupError, PermissionError):
            if os.getpgrp() == self._supervisor and os.getpgid(self._program) == self._program:
                os.killpg(self._program, received.number)
                self._sent[received.number] += 1

    def _send(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(self._program, number)
            self._sent[number] += 1

    def _copy_window_size(self) -> None:
        for terminal in self._terminals:
            terminal.copy_window_size()
