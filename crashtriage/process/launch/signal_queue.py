"""Blocked signals, read through signalfd(2).

`signal.sigtimedwait` will not do: it cannot also wait for a message, and it gives a stale signal when the process was
stopped for longer than the timeout.
"""

import ctypes
import os
import select
import signal
import struct
from typing import NamedTuple

from crashtriage.process.launch.channel import Channel

_SIGNALFD_SIGINFO = struct.Struct("=I4xiI112x")
_SIGSET_WORDS = 16
_MOST_AT_ONCE = 256


class Arrival(NamedTuple):
    number: int
    code: int
    sender: int


class SignalQueue:
    def __init__(self, numbers: frozenset[int]) -> None:
        mask = (ctypes.c_uint64 * _SIGSET_WORDS)(sum(1 << (number - 1) for number in numbers))
        self._descriptor = ctypes.CDLL(None, use_errno=True).signalfd(-1, mask, os.O_CLOEXEC | os.O_NONBLOCK)
        if self._descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self.original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)

    def wait(self, timeout: float, channel: Channel | None = None) -> list[Arrival]:
        """Until a signal comes, or a message on the channel."""
        poller = select.poll()
        poller.register(self._descriptor, select.POLLIN)
        if channel:
            poller.register(channel, select.POLLIN)
        poller.poll(timeout * 1000)
        try:
            data = os.read(self._descriptor, _SIGNALFD_SIGINFO.size * _MOST_AT_ONCE)
        except BlockingIOError:
            return []
        return [Arrival(*fields) for fields in _SIGNALFD_SIGINFO.iter_unpack(data)]

    def close(self) -> None:
        os.close(self._descriptor)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.original_mask)
