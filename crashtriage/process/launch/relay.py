"""Signals sent to crashtriage were meant for the program."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from crashtriage.process.elf.process_state import SI_KERNEL

_RELAYED = {
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGTSTP,
}
_AWAITED = {*_RELAYED, signal.SIGCHLD, signal.SIGWINCH}
_ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
# A signal sent to the whole process group reaches the program by itself within this time.
_GRACE = 0.05
_STOP_PATIENCE = 2.0


class Relay:
    """Blocks the signals at once, so that none is lost while the program starts."""

    def __init__(self) -> None:
        self.original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        self.program = 0
        self.resize: Callable[[], bool] = lambda: False
        self.interrupted = False
        self.delivered: dict[int, float] = {}  # when the program last got each signal, where a tracer sees that
        self._due: dict[int, float] = {}
        self._asked_to_stop = 0.0

    def wait(self, timeout: float) -> bool:
        """Until a child changes or a signal comes. False if nothing did."""
        info = signal.sigtimedwait(_AWAITED, min(timeout, _GRACE) if self._due else timeout)
        if info and info.si_signo != signal.SIGCHLD:
            self._received(info.si_signo, info.si_code != SI_KERNEL and info.si_pid != self.program)
        for number, since in list(self._due.items()):
            if time.monotonic() - since >= _GRACE:
                del self._due[number]
                if self.delivered.get(number, 0.0) < since - _GRACE:
                    self._send(number)
        return info is not None

    def _received(self, number: int, only_ours: bool) -> None:
        self.interrupted |= number in _ENDING
        if number == signal.SIGTSTP:
            self._asked_to_stop = time.monotonic()
        if number == signal.SIGWINCH:
            # The program may have asked for the size before it was copied.
            if self.resize():
                self._send(number)
        elif only_ours or (number == signal.SIGHUP and os.getsid(0) == os.getpid()):
            self._due.setdefault(number, time.monotonic())

    def _send(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(self.program, number)

    def follow_stop(self) -> None:
        """The program has stopped. If that was Ctrl-Z, stop too, or the shell never gets its prompt back."""
        if time.monotonic() - self._asked_to_stop > _STOP_PATIENCE:
            return
        self._asked_to_stop = 0.0
        self._due.pop(signal.SIGTSTP, None)
        signal.raise_signal(signal.SIGTSTP)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTSTP})
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP})
        self._send(signal.SIGCONT)

    def close(self) -> None:
        while info := signal.sigtimedwait(_AWAITED, 0):
            self.interrupted |= info.si_signo in _ENDING
        signal.pthread_sigmask(signal.SIG_SETMASK, self.original_mask)
