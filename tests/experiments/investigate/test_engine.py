"""What `investigate` concludes from runs, and what it refuses to."""

import os
import re
import signal
import subprocess

import pytest

from crashtriage.experiments.investigate.odds import Odds
from tests.experiments.investigate.support import PROGRAMS, investigated
from tests.support import CRASHTRIAGE, PYTHON, SEGFAULT, caught, compile_native, json_lines, latest_crash, wait_for


@pytest.fixture(scope="session")
def threads(built):
    return built("threads", lambda path: compile_native(PROGRAMS / "threads.c", path, "-g", "-fopenmp"))


@pytest.fixture(autouse=True)
def default_pool(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def test_a_way_out_is_stored_shown_and_can_be_typed(threads):
    found = investigated(threads, "pool")
    assert found.status == 139 and found.runs <= 12
    assert "will run several times" in found.screen.splitlines()[0]
    assert (found.cause["basis"], "needs several threads" in found.cause["summary"]) == ("experiment", True)
    assert re.search(r"Tried +again, unchanged: fails in 6 of 6 runs", found.screen)
    assert re.search(r"Way out +Use one thread", found.screen)
    assert "| one thread (`OMP_NUM_THREADS=1`) | passes, 4 of 4 runs | It needs several threads. |" in found.issue
    typed = re.search("`(.*)`", found.record["next_steps"][0])[1]
    assert subprocess.run(typed, shell=True).returncode == 0
    (stored,) = json_lines("list", "--json")
    assert stored["count"] == 1
    assert latest_crash()["experiments"] == found.record["experiments"]
    assert latest_crash()["cause"] == found.cause
    assert caught(threads, "pool")["signature"] == found.record["signature"]


def test_a_change_without_effect_rules_nothing_out(threads):
    found = investigated(threads, "fixed")
    row = found.row("one thread")
    assert "did not take effect" in row["outcome"] and not row["rules_out"]
    assert found.cause["basis"] != "experiment" and "Way out" not in found.screen


def test_a_different_failure_is_no_pass(threads):
    found = investigated(threads, "other_error")
    assert found.row("one thread")["outcome"] == "a different failure, with exit status 3"
    assert "Way out" not in found.screen


def test_threads_that_the_program_counts_itself(threads):
    found = investigated(threads, "processors")
    if len(os.sched_getaffinity(0)) == 1:
        assert found.record is None
    else:
        assert "taskset -c" in found.record["next_steps"][0]


def test_a_flaky_crash_needs_many_passes(threads, tmp_path):
    found = investigated(threads, "race", tmp_path / "runs")
    assert found.row("unchanged")["outcome"] == "fails in 5 of 10 runs"
    assert "flaky" in found.row("unchanged")["shows"] and "race" in found.cause["summary"]
    assert int(re.search(r"passes, (\d+) of", found.row("one thread")["outcome"])[1]) >= 10


@pytest.mark.parametrize("mode", ["chance", "goes_away"])
def test_a_lucky_pass_is_no_way_out(threads, tmp_path, mode):
    """Both fail three times and then pass, just when one thread is tried."""
    found = investigated(threads, mode, tmp_path / "runs")
    assert "run 4, one thread (OMP_NUM_THREADS=1): passes" in found.screen
    assert found.cause["basis"] != "experiment" and "Way out" not in found.screen
    assert "flaky" in found.row("unchanged")["shows"]


def test_with_no_finding_it_says_what_is_ruled_out():
    found = investigated(PYTHON, "-c", SEGFAULT)
    assert re.search(r"Ruled out +an overrun .*; a race between threads", found.screen)
    assert "No experiment showed the cause. Ruled out:" in found.issue
    assert not found.record["environment"]["injected"]
    assert not any("investigate" in step for step in found.record["next_steps"])


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [(["true"], 0, "passed in all 10 runs"), (["false"], 1, "no crash"), (["no-such-program"], 127, "not found")],
)
def test_nothing_to_investigate(command, status, words):
    found = investigated(*command)
    assert (found.status, found.record) == (status, None)
    assert words in found.screen and json_lines("list", "--json") == []


def stalls_on_its_third_run(threads, folder):
    """It then leaves its pid in a file."""
    script = f"echo >>{folder}/runs; [ $(wc -l <{folder}/runs) = 3 ] || exec {threads} pool"
    return ["sh", "-c", f"{script}; echo $$ >{folder}/pid.new; mv {folder}/pid.new {folder}/pid; exec sleep 600"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_keeps_what_was_found(threads, tmp_path, number):
    command = [*CRASHTRIAGE, "investigate", "--", *stalls_on_its_third_run(threads, tmp_path)]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    wait_for((tmp_path / "pid").exists, 120)
    os.killpg(process.pid, number)
    screen = process.communicate()[1]
    assert process.returncode == 130 and "interrupted after 3 runs" in screen
    assert [row["outcome"] for row in latest_crash()["experiments"]] == ["fails in 2 of 2 runs"]
    assert not os.path.exists(f"/proc/{int((tmp_path / 'pid').read_text())}")


def test_the_budget_ends_a_run(threads, tmp_path):
    found = investigated(*stalls_on_its_third_run(threads, tmp_path), options=["--budget", "12"])
    assert found.record["kind"] == "crash"
    assert any("budget was spent" in note for note in found.record["notes"])


def test_a_run_that_outlasts_its_limit_shows_nothing(threads, tmp_path):
    found = investigated(*stalls_on_its_third_run(threads, tmp_path), options=["--timeout", "8"])
    assert "time limit" in found.record["experiments"][1]["outcome"]
    assert "needs several threads" in found.cause["summary"]


def test_rarer_failures_need_more_passes():
    needed = [Odds(failures, 10).passes_needed(0.02) for failures in (10, 8, 5, 3)]
    assert needed == sorted(set(needed)) and needed[0] >= 2
    assert Odds(1, 25).passes_needed(0.02) is None
