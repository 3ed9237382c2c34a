"""The process that traces the program, beside the supervisor.

A traced thread waits for its tracer at every signal and fork, so the tracer does nothing slow and never stops. Reading
a crash, and stopping with the program at Ctrl-Z, are left to the supervisor.
"""

import logging
import math
import os
import signal
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NoReturn, TypeVar

from crashtriage.process.launch import prctl, procfs, ptrace
from crashtriage.process.launch.channel import Channel
from crashtriage.process.launch.options import Launch
from crashtriage.process.launch.relay import Relay
from crashtriage.process.launch.signals import Received
from crashtriage.process.launch.terminal import Terminal
from crashtriage.process.launch.tracer import Tracer
from crashtriage.process.launch.watcher import IDLE, Identity, LiveEnded, StoppedProcess, Watcher

MONITOR_NAME = b"ct-monitor"


class _Request(Enum):
    FINISH = auto()


@dataclass
class _Release:
    pid: int


@dataclass
class _Wake:
    """Continue the supervisor once the program is continued, or at this time. None calls that off."""

    deadline: float | None


@dataclass
class _Started:
    notes: list[str] = field(default_factory=list)


@dataclass
class _Finished:
    killed: list[Identity] = field(default_factory=list)


_Answer = TypeVar("_Answer", _Started, _Finished)


class Monitor:
    """The supervisor's side. If the monitor is killed, the program runs on unwatched."""

    def __init__(self, launch: Launch, program: int, terminals: list[Terminal]) -> None:
        self._program = program
        self._reports: deque[object] = deque()
        self._alive = True
        self._channel, theirs = Channel.pair()
        self.pid = os.fork()
        if self.pid == 0:
            self._channel.close()
            _serve(launch, program, terminals, theirs)
        theirs.close()
        self.notes = self._await(_Started).notes

    @property
    def channel(self) -> Channel | None:
        """To wait on, for as long as reports can come."""
        return self._channel if self._alive else None

    def reports(self) -> Iterator[object]:
        """What the watcher has reported since the last call."""
        while self._alive and self._channel.is_ready():
            self._reports.append(self._receive())
        while self._reports:
            yield self._reports.popleft()

    def relay(self, received: Received) -> None:
        if self._alive:
            self._channel.send(received)
        else:
            os.kill(self._program, received.number)

    def release(self, held: StoppedProcess) -> None:
        self._channel.send(_Release(held.pid))

    @contextmanager
    def waking_us(self, deadline: float = math.inf) -> Iterator[None]:
        """While the supervisor is stopped, it would miss a SIGCONT that is sent to the program alone."""
        self._channel.send(_Wake(deadline))
        yield
        self._channel.send(_Wake(None))

    def finish(self) -> list[Identity]:
        """Gives the processes that died of SIGKILL."""
        self._channel.send(_Request.FINISH)
        return self._await(_Finished).killed

    def _await(self, kind: type[_Answer]) -> _Answer:
        while self._alive:
            message = self._receive()
            if isinstance(message, kind):
                return message
            self._reports.append(message)
        return kind()

    def _receive(self) -> object:
        try:
            return self._channel.receive()
        except EOFError:
            self._alive = False
            return None

    def close(self) -> None:
        """Its exit lets go of every process that is still traced."""
        if self._channel.fileno() < 0:
            return
        self._alive = False
        self._channel.close()
        with suppress(ChildProcessError):
            os.waitpid(self.pid, 0)


def _serve(launch: Launch, program: int, terminals: list[Terminal], channel: Channel) -> NoReturn:
    try:
        # A signal that reaches us too counts as sent to the whole group, so `pkill crashtriage` must miss us.
        prctl.set_name(MONITOR_NAME)
        procfs.replace_own_arguments(MONITOR_NAME)
        _Server(launch, Relay(program, terminals, channel), program, channel).run()
    except EOFError:
        logging.getLogger(__name__).debug("the supervisor is done with the monitor")
    except Exception:
        logging.getLogger(__name__).exception("crashtriage stopped watching, and the program runs on")
    finally:
        os._exit(0)


class _Server:
    def __init__(self, launch: Launch, relay: Relay, program: int, channel: Channel) -> None:
        self._relay, self._channel = relay, channel
        self._supervisor = os.getppid()
        self._wake_at: float | None = None
        started = _Started()
        self._watcher = self._start_watcher(launch, program, started.notes)
        channel.send(started)

    def _start_watcher(self, launch: Launch, program: int, notes: list[str]) -> Watcher:
        if launch.live:
            from crashtriage.process.debugger.mi import GdbFailure
            from crashtriage.process.launch.live import LiveWatcher

            try:
                return LiveWatcher(program, self._relay, self._channel.send, offer_prompt=launch.prompt)
            except GdbFailure as failure:
                self._channel.send(LiveEnded(f"--live is off: {failure}"))
        if launch.trace:
            try:
                return Tracer(program, self._relay, self._channel.send)
            except OSError as error:
                notes.append(ptrace.refusal_advice(error.strerror or ""))
        return Watcher(program, self._relay, self._channel.send)

    def run(self) -> NoReturn:
        while True:
            self._watcher.step(IDLE)
            # A step comes between a request to wake and this, so that the watcher has seen the stop.
            if self._wake_at is not None and (not self._watcher.is_stopped() or time.monotonic() >= self._wake_at):
                os.kill(self._supervisor, signal.SIGCONT)
            while self._channel.is_ready():
                self._obey(self._channel.receive())

    def _obey(self, message: object) -> None:
        match message:
            case Received():
                self._relay.offer(message)
            case _Release(pid):
                self._watcher.release(pid)
            case _Wake(deadline):
                self._wake_at = deadline
            case _Request.FINISH:
                self._watcher.close()
                self._channel.send(_Finished(self._watcher.killed))
