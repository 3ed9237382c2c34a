import os
import subprocess

import pytest

from tests.support import (
    CRASHTRIAGE,
    FIXTURES,
    PYTHON,
    SEGFAULT,
    caught,
    compile_native,
    crashtriage,
    functions,
    gdb_output,
    json_lines,
    latest_crash,
)


@pytest.mark.parametrize("options", [[], ["--live"]], ids=["traced", "live"])
@pytest.mark.parametrize(
    ("mode", "category", "address", "blamed"),
    [
        ("write_null", "null", 0, "write_null"),
        ("read_unmapped", "unmapped", 0x123456789000, "read_unmapped"),
        ("jump_wild", "wild jump", 0x1234000, "jump_wild"),
        ("read_poisoned", None, None, "read_poisoned"),
        ("alternate_stack", "unmapped", 0x123456789000, "read_unmapped"),
        ("on_threads", "null", 0, "write_null"),
    ],
)
def test_fault_classes(faults, options, mode, category, address, blamed):
    crash = caught(faults, mode, options=options)
    assert (crash["fault"]["category"], crash["fault"]["address"], crash["blame"]["function"]) == (
        category,
        address,
        blamed,
    )
    assert crash["count"] == 1
    assert all(module["build_id"] for module in crash["modules"])


def test_protected_memory(faults):
    assert caught(faults, "write_protected")["fault"]["category"] == "protected"


def test_crash_after_the_main_thread_left(faults):
    assert functions(caught(faults, "after_main_thread"))[0] == "write_null"


@pytest.mark.parametrize(("mode", "signal", "status"), [("divide", "SIGFPE", 136), ("trap", "SIGILL", 132)])
def test_other_signals(faults, mode, signal, status):
    crash = caught(faults, mode, status=status)
    assert (crash["signal"], crash["blame"]["function"]) == (signal, mode)


def test_abort_messages(faults):
    assert "double free" in caught(faults, "free_twice", status=134)["abort_message"]
    assert caught(faults, "fail_assertion", status=134)["assertion"]["expression"] == "sink == 42"


def test_stack_overflow_is_folded(faults):
    crash = caught(faults, "overflow")
    assert crash["fault"]["category"] == "stack overflow"
    assert len(crash["frames"]) < 8
    assert any(frame["cycle_length"] == 2 and frame["cycle_repeats"] > 100 for frame in crash["frames"])


def test_all_threads(faults):
    assert sum(len(thread["frames"]) > 1 for thread in caught(faults, "many_threads")["other_threads"]) > 400


def test_stripped_frames_have_module_and_offset(tmp_path):
    program = compile_native(FIXTURES / "faults.c", tmp_path / "bare", "-O1", "-s", "-w", "-pthread")
    top = caught(program, "write_null")["frames"][0]
    assert (top["function"], top["module"]) == (None, "bare")
    assert 0 < top["offset"] < program.stat().st_size


def test_output_still_in_buffers_is_kept(faults):
    assert caught(faults, "buffered")["log_tail"] == ["still in the buffer"]
    assert caught(PYTHON, "-c", f"print('one', flush=True); print('twö'); {SEGFAULT}")["log_tail"] == ["one", "twö"]


def test_faulthandler_is_one_crash_with_the_first_address():
    crash = caught(PYTHON, "-X", "faulthandler", "-c", SEGFAULT)
    assert (crash["count"], crash["fault"]["address"]) == (1, 8)
    assert [frame["function"] for frame in crash["python_frames"]] == ["string_at", "<module>"]
    assert "faulthandler_fatal_error" not in functions(crash)
    assert caught(PYTHON, "-c", SEGFAULT)["count"] == 2


@pytest.mark.parametrize(("script", "status"), [("{} write_null | cat", 0), ("timeout 30 {} write_null", 139)])
def test_a_descendant_is_caught_once(faults, script, status):
    crash = caught("sh", "-c", script.format(faults), status=status)
    assert crash["process"]["name"] == "faults"
    assert [row["count"] for row in json_lines("list", "--json")] == [1]


def test_multiprocessing_worker():
    script = (
        "import ctypes, multiprocessing as m; p = m.Process(target=ctypes.string_at, args=(8,)); p.start(); p.join()"
    )
    assert caught(PYTHON, "-c", script, status=0)["python_frames"][0]["function"] == "string_at"


def test_sigkill_is_killed():
    crash = caught("sh", "-c", "sh -c 'kill -9 $$'; exit $?", status=137)
    assert (crash["kind"], crash["signal"], crash["out_of_memory"]) == ("killed", "SIGKILL", None)


def test_killing_a_helper_is_nothing():
    assert crashtriage("run", "--", "sh", "-c", "sleep 60 & kill -9 $!; exit 3").returncode == 3
    assert json_lines("list", "--json") == []


def test_python_exception_is_no_crash():
    crash = caught(PYTHON, "-c", "raise ValueError('no such layer')", status=1)
    assert (crash["kind"], crash["signal"], crash["exception"]["message"]) == ("exception", None, "no such layer")


@pytest.mark.parametrize("options", [[], ["--live"]], ids=["traced", "live"])
def test_timeout_records_every_thread(faults, options):
    crash = caught(faults, "spin", options=["--timeout", "1", *options], status=124)
    assert (crash["kind"], functions(crash)[0], len(crash["other_threads"])) == ("hang", "spin", 2)


def test_timeout_records_the_busiest_process(faults):
    crash = caught("sh", "-c", f"sleep 600 & {faults} spin; true", options=["--timeout", "1"], status=124)
    assert functions(crash)[0] == "spin"


@pytest.mark.parametrize("mode", [[], ["--live"], ["--no-trace"]], ids=["traced", "live", "no-trace"])
def test_timeout_ends_the_whole_tree(mode, tmp_path):
    script = f"(setsid sleep 600 & echo $! >{tmp_path}/pid); kill -STOP $$"
    assert caught("sh", "-c", script, options=["--timeout", "1", *mode], status=124)["kind"] == "hang"
    stat = f"/proc/{(tmp_path / 'pid').read_text().strip()}/cmdline"
    assert not os.path.exists(stat) or not os.path.getsize(stat)


def test_without_gdb(faults):
    crash = caught(faults, "write_null", env={"CRASHTRIAGE_GDB": "no-such-gdb"}, options=["--live"])
    assert functions(crash) == ["write_null"]
    assert "apt install gdb" in crash["notes"][0]
    assert crash["origin"] == "run"


def test_a_gdb_that_dies(faults):
    assert "gdb died" in caught(faults, "write_null", env={"CRASHTRIAGE_GDB": "false"})["notes"][0]


def test_ptrace_refused(tmp_path):
    """A process has one tracer at most, so the inner `run` really is refused."""
    inner = [PYTHON, "-m", "crashtriage", "run", "--", PYTHON, "-X", "faulthandler", "-c", SEGFAULT]
    result = crashtriage(
        "run",
        "--",
        "env",
        f"CRASHTRIAGE_HOME={os.environ['CRASHTRIAGE_HOME']}",
        *inner,
        env={"CRASHTRIAGE_HOME": str(tmp_path)},
    )
    assert result.returncode == 139
    crash = latest_crash()
    assert crash["python_frames"][0]["function"] == "string_at"
    assert any("SYS_PTRACE" in note for note in crash["notes"])


def test_no_core_unless_asked(faults, tmp_path):
    crashtriage(
        "run", "--report", "out/report.md", "--", "sh", "-c", f"ulimit -c 0; exec {faults} write_null", cwd=tmp_path
    )
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "report.md"]


def test_without_tracing_it_explains_where_cores_go(faults):
    crash = caught(
        "sh",
        "-c",
        f"ulimit -c 0; grep -q 'TracerPid:.0' /proc/self/status && exec {faults} write_null",
        options=["--no-trace"],
    )
    assert (crash["signal"], crash["frames"]) == ("SIGSEGV", [])
    assert "core_pattern" in crash["notes"][0]


def test_an_unknown_thread_is_not_called_a_worker(tmp_path):
    report = tmp_path / "report.md"
    crashtriage("run", "--no-trace", "--report", report, "--", "sh", "-c", "ulimit -c 0; kill -SEGV $$")
    assert "got SIGSEGV." in report.read_text()


@pytest.mark.parametrize("options", [[], ["--live"]], ids=["traced", "live"])
def test_no_thread_runs_on_after_a_fault(behaviours, options):
    result = crashtriage("run", *options, "--", behaviours, "race_to_exit")
    assert (result.returncode, result.stdout) == (139, "")
    crash = latest_crash()
    assert (functions(crash)[0], len(crash["other_threads"])) == ("fault", 21)
    assert crash["origin"] == ("live" if options else "run")


@pytest.mark.parametrize("options", [[], ["--live"]], ids=["traced", "live"])
def test_a_signal_that_was_handled_long_ago_is_not_the_cause(behaviours, options):
    crash = caught(behaviours, "two_handled", options=options, status=134)
    assert (crash["signal"], crash["blame"]["function"]) == ("SIGABRT", "second_signal")


@pytest.mark.parametrize(("script", "status"), [("exec {} seccomp_process", 159), ("{} seccomp_process; true", 0)])
def test_a_call_that_seccomp_forbids(behaviours, script, status):
    crash = caught("sh", "-c", script.format(behaviours), status=status)
    assert (crash["signal"], len(crash["other_threads"])) == ("SIGSYS", 2)
    assert "forbidden_call" in functions(crash)


def test_a_process_that_loses_one_thread_to_seccomp_has_not_crashed(behaviours):
    assert crashtriage("run", "--", behaviours, "seccomp_thread").returncode == 0
    assert json_lines("list", "--json") == []


def test_a_kept_core_is_private_and_holds_shared_memory(behaviours, tmp_path):
    core = tmp_path / "core"
    core.touch()
    core.chmod(0o644)
    crashtriage("run", "--core", core, "--", behaviours, "shared_memory")
    assert "'Q'" in gdb_output("-ex=print *(char *)0x500400000", behaviours, core)
    assert core.stat().st_mode & 0o777 == 0o600
    assert core.stat().st_blocks * 512 < 4 << 20


@pytest.mark.parametrize("mode", ["write_null", "on_threads"])
def test_the_first_process_of_a_pid_namespace_dies_of_its_fault(faults, mode):
    crash = caught("unshare", "-Urpf", faults, mode, options=["--timeout", "60"])
    assert (functions(crash)[0], crash["count"]) == ("write_null", 1)


def test_a_hangup_under_nohup_does_not_hide_a_later_error():
    script = "import os, signal, time; os.kill(os.getppid(), signal.SIGHUP); time.sleep(0.2); raise ValueError('late')"
    subprocess.run(["nohup", *CRASHTRIAGE, "run", "--", PYTHON, "-c", script], capture_output=True)
    assert latest_crash()["exception"]["message"] == "late"


def test_a_crash_is_read_whole_where_the_kernel_writes_a_core_too(behaviours, tmp_path):
    script = f'ulimit -c "$(ulimit -Hc)"; exec {behaviours} race_to_exit'
    for _ in range(4):
        crashtriage("run", "--", "sh", "-c", script, cwd=tmp_path)
        crash = latest_crash()
        assert (crash["origin"], crash["notes"], len(crash["other_threads"])) == ("run", [], 21)


def test_no_thread_runs_on_while_another_crash_is_being_read(behaviours, tmp_path):
    slow_gdb = tmp_path / "gdb"
    slow_gdb.write_text('#!/bin/sh\nsleep 2\nexec gdb "$@"\n')
    slow_gdb.chmod(0o755)
    result = crashtriage("run", "--", behaviours, "race_during_a_capture", env={"CRASHTRIAGE_GDB": str(slow_gdb)})
    assert (result.returncode, result.stdout) == (139, "")
    assert sum(row["count"] for row in json_lines("list", "--json")) == 2
