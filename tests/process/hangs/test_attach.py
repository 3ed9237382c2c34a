"""`attach` leaves a process as it was, and says why when it cannot look."""

import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from crashtriage.memory.protocols import Unreadable
from crashtriage.process.hangs.attaching import attach_to
from crashtriage.process.hangs.chains import Chains
from crashtriage.process.hangs.pause import paused
from crashtriage.process.launch import procfs
from tests.process.hangs.programs import attached, is_left_alone, running
from tests.support import CRASHTRIAGE, PYTHON, ROOT, caught, crashtriage, wait_for

HOLDS_FOR_EVER = """
import sys, time
from crashtriage.process.hangs.pause import paused
paused([int(sys.argv[1])], lambda registers, deadline: (print("ready", flush=True), time.sleep(600)))
"""


def test_a_process_goes_on_if_we_are_killed_during_a_pause(command_for):
    with running(command_for("loop")) as program:
        with running([PYTHON, "-c", HOLDS_FOR_EVER, program.pid], cwd=ROOT) as tracer:
            wait_for(lambda: procfs.state(program.pid) == "t")
            refused = crashtriage("attach", program.pid)
            tracer.kill()
        assert is_left_alone(program.pid)
    assert refused.returncode == 2
    assert "traces it already. Detach that first." in refused.stderr


def test_no_signal_is_lost_in_a_pause(command_for):
    with running(command_for("counts_signals")) as program:
        assert program.stdout.readline() == b"ready\n"
        sender = threading.Thread(target=lambda: [os.kill(program.pid, signal.SIGRTMIN) for _ in range(2000)])
        sender.start()
        for _ in range(100):
            paused([program.pid], lambda registers, deadline: None)
        sender.join()
        wait_for(lambda: not procfs.is_pending(program.pid, signal.SIGRTMIN))
        attached(program.pid)
        program.send_signal(signal.SIGRTMIN + 1)
        assert program.stdout.readline() == b"2000\n"


def test_a_wait_in_epoll_does_not_fail(command_for):
    with running(command_for("epoll")) as program:
        assert attached(program.pid)["hang"]["waits"][0]["awaited"] == "events"
        assert program.poll() is None


def test_a_stopped_process_stays_stopped(command_for):
    with running(command_for("loop")) as program:
        program.send_signal(signal.SIGSTOP)
        wait_for(lambda: procfs.state(program.pid) == "T")
        assert f"kill -CONT {program.pid}" in attached(program.pid)["next_steps"][0]
        wait_for(lambda: procfs.state(program.pid) == "T")


def test_refusals_name_the_cure():
    beyond_every_pid = Path("/proc/sys/kernel/pid_max").read_text().strip()
    assert "there is no process" in crashtriage("attach", beyond_every_pid).stderr
    with subprocess.Popen(["true"]) as ended:
        wait_for(lambda: procfs.state(ended.pid) == "Z")
        assert f"crashtriage attach {os.getpid()}" in crashtriage("attach", ended.pid).stderr
    with running([*CRASHTRIAGE, "run", "--", "sh", "-c", "echo ready; echo $$; exec sleep 600"]) as run:
        assert "`crashtriage run` traces it" in crashtriage("attach", int(run.stdout.readline())).stderr


@pytest.mark.parametrize("shape", ["three_locks", "loop"])
def test_attach_and_timeout_agree(command_for, shape):
    with running(command_for(shape)) as program:
        record = attached(program.pid)
    timed_out = caught(*command_for(shape), options=["--timeout", "1"], status=124)
    assert (record["origin"], record["signature"]) == ("attach", timed_out["signature"])
    assert crashtriage("check", record["id"], "--timeout", "1", "--", *command_for(shape)).returncode == 1


def test_the_issue_text_has_the_cycle(command_for):
    with running(command_for("rwlock")) as program:
        assert "Deadlock in find_entry, rename_entry" in crashtriage("attach", program.pid, "--watch", "0.5").stdout
    assert "holds `registry_lock` and wants `plans_lock`" in crashtriage("report").stdout


def test_output_in_a_file_is_read(tmp_path):
    with (
        open(tmp_path / "log", "w") as log,
        running(["sh", "-c", "echo step 7 >&2; echo ready; exec sleep 600"], stderr=log) as program,
    ):
        assert attached(program.pid)["log_tail"] == ["step 7"]


def test_a_failure_to_tell_the_kind_leaves_the_stacks(command_for, monkeypatch):
    def unreadable(chains):
        raise Unreadable

    monkeypatch.setattr(Chains, "deadlock", unreadable)
    with running(command_for("twice")) as program:
        crash = attach_to(program.pid, 0.1)
    assert (crash.hang, crash.notes) == (None, ["The kind of hang could not be told: Unreadable."])
    assert "look_up()" in [frame.function for frame in crash.frames]
