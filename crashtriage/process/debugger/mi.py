"""A blocking gdb/MI client. pygdbmi parses; its own controller polls, at 200 ms a command."""

import os
import select
import signal
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from crashtriage.process.debugger.locate import GDB_NOT_FOUND, INSTALL_GDB, SAFE_START, find_gdb, gdb_environment

Record = dict[str, Any]
DEFAULT_TIMEOUT = 30.0
_DIED = "gdb died. Check it: crashtriage doctor"
_PIPE_SHARE = 32 << 10  # commands written ahead of their answers must fit gdb's input pipe


class GdbFailure(Exception):
    """gdb is absent, died or stopped answering."""


class GdbRefusal(GdbFailure):
    """gdb answered a command with an error."""


def quoted(text: str) -> str:
    """One MI argument, whatever the text holds."""
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in os.fsencode(text))
    return '"' + "".join(escaped) + '"'


def console(command: str) -> str:
    return f"-interpreter-exec console {quoted(command)}"


def register_values(answer: Record, names: Mapping[int, str]) -> dict[str, int]:
    """From `-data-list-register-values x`, less those that gdb could not recover."""
    rows = answer.get("register-values", [])
    return {names[int(row["number"])]: int(row["value"], 16) for row in rows if row["value"].startswith("0x")}


class Gdb:
    """Starting returns at once, so gdb loads while the caller prepares its work."""

    def __init__(self, program: str | None = None) -> None:
        program = program or find_gdb()
        if program is None:
            raise GdbFailure(GDB_NOT_FOUND)
        self.events: deque[Record] = deque(maxlen=100_000)
        self.timeout = float(os.environ.get("CRASHTRIAGE_GDB_TIMEOUT", DEFAULT_TIMEOUT))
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
        waiting = deque(f"{command}\n".encode() for command in commands)
        while waiting:
            batch = [waiting.popleft()]
            while waiting and len(batch) < _PIPE_SHARE // 256:
                batch.append(waiting.popleft())
            self.send(b"".join(batch))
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
        from pygdbmi.gdbmiparser import parse_response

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
                self._lines += map(bytes, whole)
        line = self._lines.popleft().decode(errors="replace")
        try:
            return parse_response(line)
        except ValueError:
            # pygdbmi refuses escaped bytes that are not UTF-8, as in an old file name.
            return parse_response(line.replace("\\2", "?").replace("\\3", "?"))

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
