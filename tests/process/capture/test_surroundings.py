"""Where people really run: pid namespaces, free-threaded Python, and no room for temporary files."""

import json
import os
import subprocess
from types import SimpleNamespace

import pytest

from crashtriage.process.capture import python_frames
from crashtriage.process.elf.process_state import ThreadState
from tests.support import CRASHTRIAGE, PYTHON, SEGFAULT, STACKS, analysed, caught, own_core


@pytest.fixture
def job(tmp_path):
    (tmp_path / "job.py").write_text(f"def work():\n    {SEGFAULT}\nprint('unflushed')\nwork()\n")
    return tmp_path / "job.py"


def test_a_pid_namespace(job, tmp_path):
    outside = caught(PYTHON, job)
    command = ["unshare", "-Urpf", "sh", "-c", f"{PYTHON} {job}; exit 139"]
    for inside in (caught(*command, options=["--core", tmp_path / "core"]), analysed(tmp_path / "core")):
        assert [frame["function"] for frame in inside["python_frames"]] == ["string_at", "work", "<module>"]
        assert inside["signature"]["id"] == outside["signature"]["id"]


@pytest.mark.wheels  # scripts/test installs this Python with the stacks
def test_free_threaded_python(job):
    crash = caught(STACKS / "free-threaded/bin/python", job)
    assert crash["log_tail"] == ["unflushed"]
    assert [frame["function"] for frame in crash["python_frames"]] == ["string_at", "work", "<module>"]


def test_no_file_can_be_written(faults):
    command = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *CRASHTRIAGE, "run", "--", faults, "fail_assertion"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert " main " in result.stderr and "ct1-" in result.stderr


def test_a_limit_on_file_sizes_changes_no_stack(faults, tmp_path):
    cores = [own_core([faults, mode], tmp_path / mode) for mode in ("alternate_stack", "on_threads")]
    stacks = {}
    for limit in ("unlimited", "100000"):
        command = ["sh", "-c", f'ulimit -f {limit}; exec "$@"', "sh", *CRASHTRIAGE, "analyze", "--jobs=1", "--json"]
        environment = {**os.environ, "CRASHTRIAGE_HOME": str(tmp_path / limit)}
        crashes = map(json.loads, subprocess.check_output([*command, *cores], env=environment).splitlines())
        stacks[limit] = [(crash["frames"], crash["other_threads"], crash["notes"]) for crash in crashes]
    assert stacks["100000"] == stacks["unlimited"] and len(stacks["unlimited"]) == 2


@pytest.mark.parametrize(("refused", "runs_here"), [(False, 0), (True, 1)])
def test_pystack_leaves_its_child_only_when_the_kernel_refuses_that(refused, runs_here, monkeypatch):
    calls = []

    def failing(*_, **__):
        calls.append(1)
        raise ValueError("a corrupt heap")

    monkeypatch.setattr(python_frames, "_engine", lambda: SimpleNamespace(get_process_threads=failing))
    monkeypatch.setattr(python_frames, "_is_refused", lambda _: refused, raising=False)
    with pytest.raises((RuntimeError, ValueError), match="a corrupt heap"):
        python_frames.live_threads(SimpleNamespace(pid=1, threads=[ThreadState(1, {})]))
    assert len(calls) == runs_here
