"""A folder of per-rank logs tells one story."""

import os

import pytest

from tests.support import crashtriage, json_lines, latest_crash

CRASH = """Fatal Python error: Segmentation fault

Current thread 0x00007f0000000740 (most recent call first):
  File "/srv/train.py", line 12 in load_batch
  File "/srv/train.py", line 30 in <module>
"""
VICTIM = """[rank{0}]: Traceback (most recent call last):
[rank{0}]:   File "/srv/train.py", line 31, in <module>
[rank{0}]:     dist.all_reduce(gradient)
[rank{0}]:   File "/venv/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py", line 2935, in all_reduce
[rank{0}]:     work.wait()
[rank{0}]: RuntimeError: [/pytorch/third_party/gloo/gloo/transport/tcp/pair.cc:544] Connection closed by peer [::1]:4242
"""


def write_logs(folder, pattern, texts):
    for rank, text in enumerate(texts):
        path = folder / pattern.format(rank)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.format(rank))
    return folder


@pytest.mark.parametrize("pattern", ["rank{}.log", "none_x1/attempt_0/{}/stderr.log", "train-rank_{}/err.txt"])
def test_the_victims_are_listed_under_the_first_failure(tmp_path, store_home, pattern):
    output = crashtriage("analyze", write_logs(tmp_path, pattern, [VICTIM, CRASH, VICTIM])).stdout
    assert "rank 1 failed first, in load_batch; ranks 0 and 2 fell because of it" in output.lower()
    assert "3 read, 1 crashes, 1 distinct" in output
    assert [row["signal"] for row in json_lines("list", "--json")] == ["SIGSEGV"]
    assert latest_crash()["process"]["rank"] == 1
    assert [len(crash["job"]["ranks"]) for crash in json_lines("analyze", "--json", tmp_path)] == [3, 3, 3]
    assert len(list(store_home.glob("records/*/*.json"))) == 3


def test_a_silent_rank_is_named(tmp_path):
    output = crashtriage("analyze", write_logs(tmp_path, "rank{}.log", [VICTIM, VICTIM, "step 7\n"])).stdout
    assert "ranks 0 and 1 gave up waiting, and rank 2 was not seen" in output.lower()


def test_separate_jobs_are_not_joined(tmp_path):
    assert "2 distinct" in crashtriage("analyze", write_logs(tmp_path / "a", "job-{}.log", [VICTIM, CRASH])).stdout
    folder = write_logs(tmp_path / "b", "rank{}.log", [VICTIM + "\nyesterday\n", CRASH + "\ntoday\n"])
    os.utime(folder / "rank0.log", (1e9, 1e9))
    assert "2 distinct" in crashtriage("analyze", folder).stdout


def test_a_rank_that_fails_in_its_own_way_keeps_its_row(tmp_path):
    texts = [CRASH.replace("load_batch", "save"), CRASH, VICTIM]
    assert "2 distinct" in crashtriage("analyze", write_logs(tmp_path, "rank{}.log", texts)).stdout
