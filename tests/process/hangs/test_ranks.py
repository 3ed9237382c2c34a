"""Real torchrun jobs on gloo, over loopback."""

import json
import os
import socket
import subprocess

import pytest

from tests.process.hangs.programs import HANGS, attached, running
from tests.support import CRASHTRIAGE, PYTHON, crashtriage, json_lines

pytestmark = pytest.mark.wheels


@pytest.fixture
def torchrun(monkeypatch):
    """Gives the command of one node of a job."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}", "--local-addr=127.0.0.1"]

    def command(ranks, *arguments, node=0, nodes=1):
        sizes = [f"--nproc-per-node={ranks}", f"--nnodes={nodes}", f"--node-rank={node}"]
        return [PYTHON, "-m", "torch.distributed.run", *meeting, *sizes, str(HANGS / "ranks.py"), *arguments]

    return command


def statuses(record):
    return {state["rank"]: state["status"] for state in record["job"]["ranks"]}


def test_a_straggler_leads(torchrun):
    with running(torchrun(3, "1", "straggles")) as launcher:
        record = attached(launcher.pid)
    assert "ranks 0 and 2 wait in all_reduce for rank 1, which is in load_batch" in record["cause"]["summary"]
    assert (record["process"]["rank"], record["python_frames"][0]["function"]) == (1, "load_batch")
    assert "load_batch" in record["signature"]["title"]


@pytest.mark.parametrize(
    ("how", "evidence"), [("crashes", "SIGSEGV"), ("raises", "the shard is empty"), ("exits", "status 3")]
)
def test_the_first_failure_is_the_only_record(torchrun, tmp_path, how, evidence):
    result = crashtriage("run", "--json", tmp_path / "records", "--", *torchrun(2, "1", how))
    (record,) = map(json.loads, (tmp_path / "records").read_text().splitlines())
    assert (record["process"]["rank"], statuses(record)) == (1, {0: "victim", 1: "failed"})
    assert evidence in str([record["signal"], record["exception"]])
    assert "rank 0 fell because of it" in result.stderr


def test_two_nodes_tell_of_one_straggler(torchrun):
    with subprocess.Popen(torchrun(1, "1", "straggles", node=0, nodes=2), stderr=subprocess.DEVNULL) as first:
        try:
            with running(torchrun(1, "1", "straggles", node=1, nodes=2)) as second:
                alone = attached(first.pid)
                joined = attached(second.pid)
        finally:
            first.terminate()
    assert "rank 0 waits in all_reduce, and rank 1 was not seen" in alone["cause"]["summary"]
    assert "rank 0 waits in all_reduce for rank 1, which is in load_batch" in joined["cause"]["summary"]
    assert [row["id"] for row in json_lines("list", "--json")] == [joined["id"]]


def test_two_nodes_tell_of_one_crash(torchrun):
    commands = [[*CRASHTRIAGE, "run", "--", *torchrun(1, "1", "crashes", node=node, nodes=2)] for node in (0, 1)]
    for node in [subprocess.Popen(command, stdin=subprocess.DEVNULL, env=os.environ) for command in commands]:
        node.wait()
    (row,) = json_lines("list", "--json")
    (record,) = json_lines("show", "--json", row["id"])
    assert (record["signal"], statuses(record)) == ("SIGSEGV", {0: "victim", 1: "failed"})


def test_ranks_that_torch_spawns_have_no_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with running([PYTHON, HANGS / "ranks.py", "0", "straggles"], cwd=tmp_path) as parent:
        record = attached(parent.pid)
    assert (record["process"]["rank"], statuses(record)) == (0, {0: "elsewhere", 1: "waiting"})
