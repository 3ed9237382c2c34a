"""Start a program that hangs, and end it with all that it started."""

import subprocess
from contextlib import contextmanager

from crashtriage.process.launch import procfs
from tests.support import FIXTURES, json_lines

HANGS = FIXTURES / "hangs"


@contextmanager
def running(command, **options):
    """Once it has said that it is ready."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **streams | options) as program:
        try:
            assert b"ready\n" in program.stdout
            yield program
        finally:
            if program.poll() is None:
                procfs.kill_all(procfs.tree(program.pid))


def attached(pid, *options):
    (record,) = json_lines("attach", pid, "--json", "--watch", "1", *options)
    return record


def is_left_alone(pid):
    threads = [thread for member in procfs.tree(pid) for thread in procfs.threads(member)]
    states = [(procfs.state(thread), procfs.status(thread).get("TracerPid", "0")) for thread in threads]
    return procfs.state(pid) != "Z" and all(state not in "tT" and tracer == "0" for state, tracer in states)
