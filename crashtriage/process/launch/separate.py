"""Supervise from a new Python process, for a caller that has threads, children and signal handlers of its own."""

import os
import socket
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

from crashtriage.common.errors import UserError
from crashtriage.model.crash import Crash
from crashtriage.process.launch.channel import Channel
from crashtriage.process.launch.options import Launch, Outcome, ignore_crash
from crashtriage.process.launch.preload import Preloader
from crashtriage.process.launch.supervisor import supervise
from crashtriage.process.launch.watcher import IDLE

_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"


def supervise_separately(launch: Launch) -> Outcome:
    """If this raises, as at Ctrl-C, the program is killed."""
    ours, theirs = Channel.pair()
    with closing(ours):
        with closing(theirs):
            supervisor = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
                pass_fds=[theirs.fileno()],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # numpy would start a thread a processor
            )
        try:
            ours.send(replace(launch, on_crash=ignore_crash, preload=()))
            return _collect(ours, launch)
        finally:
            ours.close()
            supervisor.wait()


def _collect(channel: Channel, launch: Launch) -> Outcome:
    preloader = Preloader(launch.preload)
    while preloader.steps and not channel.is_ready(IDLE):
        preloader.take_a_turn()
    crashes = []
    while True:
        try:
            message = channel.receive()
        except EOFError:
            raise UserError("The process that watched the program was ended, so its result is unknown.") from None
        match message:
            case Crash():
                crashes.append(message)
                launch.on_crash(message)
            case Exception():
                raise message
            case (Outcome() as outcome, list(notes)):
                launch.notes[:] = notes
                return replace(outcome, crashes=crashes)


def serve(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    channel = Channel(socket.socket(fileno=descriptor))
    try:
        launch = channel.receive()
        assert isinstance(launch, Launch)
        launch.on_crash = channel.send
        # The caller sends nothing more, so the channel is ready only once it is closed.
        outcome = supervise(launch, is_abandoned=channel.is_ready)
        channel.send((replace(outcome, crashes=[]), launch.notes))
    except Exception as error:
        channel.send(error)
    finally:
        os._exit(0)  # tearing the interpreter down would only keep the caller waiting
