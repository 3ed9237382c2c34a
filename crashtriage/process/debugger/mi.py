"""A blocking gdb/MI client. pygdbmi parses; its own controller polls, at 200 ms a command."""

import os
import re
import select
import signal
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from crashtriage.process.debugger.locate import GDB_NOT_FOUND, INSTALL_GDB, SAFE_START, find_gdb, gdb_environment

Record = dict[str, Any]
DEFAULT_TIMEOUT = 30.0
_DIED = "gdb died. Check it: crashtriage doctor"
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')
_BATCH = 128  # commands written ahead of their answers must fit gdb's input pipe


class GdbFailure(Exception):
    """gdb is absent, died or stopped answering."""


class GdbRefusal(GdbFailure):
    """gdb answered a command with an error."""


def quoted(text: str) -> str:
    """One MI argument, whatever the text holds."""
    escaped = _NEEDS_ESCAPE.sub(lambda byte: b"\\%03o" % ord(byte[0]), os.fsencode(text))
    return f'"{escaped.decode()}"'


def console(command: str) -> str:
    return f"-interpreter-exec console {quoted(command)}"


def register_values(answer: Record, names: Mapping[int, str]) -> dict[str, int]:
    """From `-data-list-register-values x`, less those that gdb could not recover."""
    rows = answer.get("register-values", [])
    return {names[int(row["number"])]: int(row["value"], 16) for row in rows if row["value"].startswith("0x")}


@lru_cache(maxsize=64)
def _parsed(line: str) -> Record:
    """Threads that wait at one place give the same answer. Callers share it, and must not change it."""
    from pygdbmi.gdbmiparser import parse_response

    try:
        return parse_response(line)
    except ValueError:
        # pygdbmi refuses escaped bytes that are not UTF-8, as in an old file name.
        return parse_response(line.replace("\\2", "?").replace("\\3", "?"))


class Gdb:
    """Starting returns at once, so gdb loads while the caller prepares its work."""

    def __init__(self, program: str | None = None, with_events: bool = True) -> None:
        program = program or find_gdb()
        if program is None:
            raise GdbFailure(GDB_NOT_FOUND)
        self.events: deque[Record] = deque(maxlen=100_000)
        self.timeout = float(os.environ.get("CRASHTRIAGE_GDB_TIMEOUT", DEFAULT_TIMEOUT))
        self._with_events = with_events  # gdb announces each of a core's threads, and parsing that takes time
        self._lines: deque[bytes] = deque()
        self._partial = bytearray()
        their_input, self._input = os.pipe()
        self._output, their_output = os.pipe()
        redirections = [(os.POSIX_SPAWN_DUP2, *pair) for pair in ((their_input, 0), (their_output, 1), (1, 2))]
        try:
            # A session of its own keeps the terminal's Ctrl-C from it.
            self.pid: int | None = os.posix_spawn(
                program,
                [program, *SAFE_START, "--interpreter=mi2"],
                gdb_environment(),
                file_actions=redirections,
                setsid=True,
                setsigmask=(),
            )
        except OSError as error:
            os.close(self._input)
            os.close(self._output)
            raise GdbFailure(f"{program} does not start: {error.strerror}. {INSTALL_GDB}") from error
        finally:
            os.close(their_input)
            os.close(their_output)

    def ask(self, command: str) -> Record:
        answer = self.ask_all([command])[0]
        if "msg" in answer:
            raise GdbRefusal(answer["msg"])
        return answer

    def ask_all(self, commands: Sequence[str]) -> list[Record]:
        """An answer for each command. A refused one has gdb's message under "msg"."""
        answers: list[Record] = []
        for start in range(0, len(commands), _BATCH):
            batch = commands[start : start + _BATCH]
            self.send("".join(f"{command}\n" for command in batch).encode())
            answers += [self._answer() for _ in batch]
        return answers

    def send(self, data: bytes) -> None:
        try:
            os.write(self._input, data)
        except OSError as error:
            self.close()
            raise GdbFailure(_DIED) from error

    def _answer(self) -> Record:
        deadline = time.monotonic() + self.timeout
        while record := self.next_record(deadline):
            if record["type"] == "result":
                return record["payload"] or {}
            self.events.append(record)
        self.close()
        raise GdbFailure(f"gdb gave no answer in {self.timeout:g} s. CRASHTRIAGE_GDB_TIMEOUT sets that limit.")

    def next_record(self, deadline: float) -> Record | None:
        while not self._lines:
            left = deadline - time.monotonic()
            poller = select.poll()
            poller.register(self._output, select.POLLIN)
            if left <= 0 or not poller.poll(left * 1000):
                return None
            data = os.read(self._output, 1 << 16)
            if not data:
                self.close()
                raise GdbFailure(_DIED)
            self._partial += data
            if b"\n" in data:
                *whole, self._partial = self._partial.split(b"\n")
                self._lines += (bytes(line) for line in whole if self._with_events or line.startswith(b"^"))
        return _parsed(self._lines.popleft().decode(errors="replace"))

    def close(self) -> None:
        if self.pid is None:
            return
        pid, self.pid = self.pid, None
        os.close(self._input)
        os.close(self._output)
        self._input = self._output = -1
        with suppress(ProcessLookupError, ChildProcessError):
            os.killpg(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
