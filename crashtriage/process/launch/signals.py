"""The signals that reach the supervisor, which stands where the program would."""

import os
import signal
import time
from dataclasses import dataclass

from crashtriage.process.elf.process_state import SI_KERNEL
from crashtriage.process.launch import prctl
from crashtriage.process.launch.channel import Channel
from crashtriage.process.launch.signal_queue import Arrival, SignalQueue

CATCHABLE = frozenset(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
ENDING = frozenset({signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT})


@dataclass
class Received:
    number: int
    since: float  # it came after this time


class Catcher:
    """Blocks the signals at once, so that none is lost while the program starts."""

    def __init__(self, numbers: frozenset[int]) -> None:
        self._queue = SignalQueue(numbers | {signal.SIGCHLD})
        self._last_look = time.monotonic()
        self._closed = False
        self._ending = {number for number in ENDING if signal.getsignal(number) is not signal.SIG_IGN}  # as by nohup
        self.original_mask = self._queue.original_mask
        self.interrupted = False
        self.own_processes = {os.getpid()}

    def wait(self, timeout: float, channel: Channel | None = None) -> list[Received]:
        """Until a child changes, or a signal or a message comes. Gives the signals that were meant for the program."""
        arrivals = self._queue.wait(timeout, channel)
        received = [Received(entry.number, self._last_look) for entry in arrivals if self._is_for_program(entry)]
        self._last_look = time.monotonic()
        self.interrupted |= any(entry.number in self._ending for entry in received)
        return received

    def _is_for_program(self, arrival: Arrival) -> bool:
        if arrival.number == signal.SIGCHLD and arrival.code > 0:
            return False
        if arrival.code == SI_KERNEL:
            return arrival.number != signal.SIGXCPU  # the program has a processor time limit of its own
        return arrival.sender not in self.own_processes  # our own writes raise SIGPIPE and SIGXFSZ

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.wait(0)
            self._queue.close()


def take_default_action(number: int) -> None:
    """Stop or die of a signal as the program did, so that our parent sees the same."""
    if number == signal.SIGSTOP:
        signal.raise_signal(number)
        return
    handler = signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    signal.signal(number, handler)


def die_like_the_program(number: int | None) -> None:
    """A shell ends a loop only if its child died of SIGINT. After other signals, the status 128+N serves."""
    if number is not None and number in ENDING:
        prctl.forbid_core()
        take_default_action(number)
