"""A pseudo-terminal that takes the real terminal's place for output.

Standard input stays the real terminal. But curses sets modes through standard output, and pagers read keys from
standard error, so the two terminals are kept in the same modes, and keys go to whoever waits for them here.
"""

import fcntl
import os
import select
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from crashtriage.process.launch import procfs

_Modes = list[Any]
_ADDS_RETURNS = termios.OPOST | termios.ONLCR
_ESCAPE = b"\x1b"
_LONGEST_INPUT = 4096
_WINDOW_SIZE = 8


class Terminal:
    def __init__(self, real: int) -> None:
        self.real = real
        self._supervisor = os.getpid()
        self.master, self.slave = os.openpty()
        self._name = os.ttyname(self.slave)
        termios.tcsetattr(self.slave, termios.TCSANOW, termios.tcgetattr(real))
        self._modes: _Modes = termios.tcgetattr(self.slave)
        self._real_modes: _Modes = termios.tcgetattr(real)
        self._program_set_modes = False
        self.copy_window_size()

    @contextmanager
    def _opened(self) -> Iterator[int]:
        """Only for a moment: the master sees its end when the last process closes the slave."""
        descriptor = os.open(self._name, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def copy_window_size(self) -> None:
        with suppress(OSError), self._opened() as slave:
            fcntl.ioctl(slave, termios.TIOCSWINSZ, fcntl.ioctl(self.real, termios.TIOCGWINSZ, bytes(_WINDOW_SIZE)))

    def as_written(self, data: bytes) -> bytes:
        """Without the carriage returns that the pseudo-terminal added. The real one adds its own."""
        if termios.tcgetattr(self.master)[tty.OFLAG] & _ADDS_RETURNS != _ADDS_RETURNS:
            return data
        while data.endswith(b"\r") and _is_readable(self.master):  # a read may end between the two
            try:
                data += os.read(self.master, 1)
            except OSError:
                break
        return data.replace(b"\r\n", b"\n")

    def match_modes(self) -> None:
        with suppress(termios.error):  # the real terminal has hung up
            modes = termios.tcgetattr(self.master)
            self._program_set_modes |= modes != self._modes
            self._modes = modes
            if not self._is_in_foreground():
                return
            if self._program_set_modes:
                termios.tcsetattr(self.real, termios.TCSANOW, modes)
                self._real_modes, self._program_set_modes = termios.tcgetattr(self.real), False
            elif (real_modes := termios.tcgetattr(self.real)) != self._real_modes:
                termios.tcsetattr(self.master, termios.TCSANOW, real_modes)
                self._real_modes, self._modes = real_modes, termios.tcgetattr(self.master)

    def _is_in_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self.real) == os.getpgrp()
        except OSError:  # it is not our controlling terminal, so no shell takes turns with us
            return True

    def pass_key(self) -> None:
        """One at a time, so that what is typed ahead after a pager's `q` is left for the shell."""
        with suppress(OSError):
            if not (self._is_in_foreground() and self._has_reader() and _is_readable(self.real)):
                return
            is_line = self._modes[tty.LFLAG] & termios.ICANON
            key = os.read(self.real, _LONGEST_INPUT if is_line else 1)
            if key == _ESCAPE and _is_readable(self.real):
                key += os.read(self.real, _LONGEST_INPUT)
            os.write(self.master, key or self._modes[tty.CC][termios.VEOF])

    def _has_reader(self) -> bool:
        """Linux lets one process read a terminal at a time, and refuses even an empty read while another waits."""
        with self._opened() as slave:
            try:
                os.read(slave, 0)
            except BlockingIOError:
                return True
        # That misses a reader that polls. vim does, and makes standard error its input when that was a pipe.
        wants_keys = not self._modes[tty.LFLAG] & termios.ICANON
        return wants_keys and any(self._is_input_of(pid) for pid in procfs.tree(self._supervisor))

    def _is_input_of(self, pid: int) -> bool:
        return os.path.realpath(f"/proc/{pid}/fd/0") == self._name


def _is_readable(descriptor: int) -> bool:
    return bool(select.select([descriptor], [], [], 0)[0])
