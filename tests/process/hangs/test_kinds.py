"""Each kind of hang, and the healthy programs that look like one."""

import os
import re

import pytest

from tests.process.hangs.programs import HANGS, attached, is_left_alone, running
from tests.support import PYTHON

# The shape, the kind of hang, the owner, and what the cause must say.
SHAPES = [
    ("three_locks", "deadlock", "user", ["load_weights", "build_plan", "open_stream", "holds streams_lock"]),
    ("twice", "deadlock", "user", ["look_up", "holds plans_lock and wants plans_lock"]),
    ("rwlock", "deadlock", "user", ["holds plans_lock and wants registry_lock", "rename_entry"]),
    ("upgrade", "deadlock", "user", ["upgrade", "wants registry_lock"]),
    ("gil", "deadlock", "user", ["holds the GIL and wants plans_lock", "holds plans_lock and wants the GIL", "notify"]),
    ("python_locks", "deadlock", "user", ["holds cache_lock and wants pool_lock", "thread evict"]),
    ("python_lock_twice", "deadlock", "user", ["size", "holds self.lock and wants self.lock"]),
    ("acquired_twice", "deadlock", "user", ["acquired_twice", "wants cache_lock"]),
    ("recursive_locks", "deadlock", "user", ["holds first and wants second", "holds second and wants first"]),
    ("full_pipe", "deadlock", "user", ["full_pipe", "waits for a child", "room in a full pipe"]),
    ("loop", "busy", "user", ["in converge"]),
    ("busy_holder", "busy", "user", ["in converge"]),
    ("python_loop", "busy", "user", ["in python_loop"]),
    ("loop_in_a_thread", "busy", "user", ["in python_loop"]),
    ("child_loops", "busy", "user", ["in python_loop"]),
    ("forked", "waiting", None, ["is gone", "count_plans", "plans_lock"]),
    ("flock", "waiting", "environment", ["file lock", "cache.lock, which flock (pid"]),
    ("stale_lock_file", "waiting", "environment", ["stale", "build.lock"]),
    ("pipe", "waiting", None, ["input from a pipe", "other end sleep"]),
    ("empty_queue", "waiting", None, ["empty_queue", "queue"]),
    ("polls", "waiting", None, ["polls", "asleep"]),
    ("reports_steps", "progress", None, ["not hung", "writes"]),
    ("works_quietly", "progress", None, ["not hung", "range"]),
    ("rests_between_steps", "progress", None, ["not hung"]),
    ("shares_a_lock", "progress", None, ["not hung"]),
    ("consumes", "progress", None, ["not hung"]),
]


@pytest.mark.parametrize(("shape", "kind", "owner", "words"), SHAPES, ids=[row[0] for row in SHAPES])
def test_a_shape(command_for, tmp_path, shape, kind, owner, words):
    with running(command_for(shape), cwd=tmp_path) as program:
        record = attached(program.pid)
        assert is_left_alone(program.pid)
    cause, signature = record["cause"], record["signature"]
    assert (record["hang"]["kind"], cause["owner"]) == (kind, owner)
    assert [word for word in words if word not in cause["summary"]] == []
    assert ("deadlock" in signature["title"].lower()) == (kind == "deadlock")
    assert (record["kind"], signature["id"] is None) == (("running", True) if kind == "progress" else ("hang", False))


@pytest.mark.wheels
def test_a_loop_in_a_model_has_its_line_and_one_id():
    with running([PYTHON, HANGS / "busy_hang.py"]) as program:
        records = [attached(program.pid) for _ in range(3)]
    assert len({record["signature"]["id"] for record in records}) == 1
    for record in records:
        assert "InterpreterStateImpl::run" in record["frames"][0]["function"]
        assert re.search(r"busy_hang\.py:1[2-6]:", record["node"]["source"])


@pytest.mark.wheels
def test_torchs_compile_lock_is_stale_once_its_maker_is_gone(tmp_path):
    waits = "from torch.utils.file_baton import FileBaton; print('ready', flush=True); FileBaton('lock').wait()"
    with open(tmp_path / "lock", "w") as lock, running([PYTHON, "-c", waits], cwd=tmp_path) as program:
        assert f"(pid {os.getpid()}) holds" in attached(program.pid)["cause"]["summary"]
        lock.close()
        assert f"delete `{tmp_path}/lock`" in attached(program.pid)["next_steps"][0]
