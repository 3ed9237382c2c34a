"""The program behaves as it does alone."""

import os
import resource
import signal
import subprocess

import pytest

from crashtriage.process.launch import procfs
from tests.support import CRASHTRIAGE, PYTHON, crashtriage, json_lines, latest_crash, wait_for

both_modes = pytest.mark.parametrize("mode", [[], ["--live"]], ids=["traced", "live"])


@both_modes
def test_arguments_streams_and_status(mode):
    script = 'printf "[%s]" "$@"; cat; echo err >&2; exit 7'
    result = crashtriage("run", *mode, "--", "sh", "-c", script, "sh", "a b", "", "--help", "$x;'", input="in")
    assert (result.stdout, result.stderr, result.returncode) == ("[a b][][--help][$x;']in", "err\n", 7)
    assert json_lines("list", "--json") == []


@both_modes
def test_environment_descriptors_and_signal_state_are_exact(mode, store_home):
    environment = {"PATH": os.environ["PATH"], "ODD": "a=b\nc", "CRASHTRIAGE_HOME": str(store_home)}
    with open(os.devnull) as extra:
        for command in (["env"], ["ls", "/proc/self/fd"], ["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]):
            alone, watched = (
                subprocess.check_output([*prefix, *command], env=environment, pass_fds=[extra.fileno()])
                for prefix in ([], [*CRASHTRIAGE, "run", *mode, "--"])
            )
            assert watched == alone


@both_modes
def test_missing_and_unrunnable_programs(mode, tmp_path):
    result = crashtriage("run", *mode, "--", "no-such-program")
    assert result.returncode == 127
    assert "no-such-program: not found" in result.stderr
    (tmp_path / "data").touch()
    assert crashtriage("run", *mode, "--", tmp_path / "data").returncode == 126


@both_modes
@pytest.mark.parametrize("first_line", ["#!/bin/sh", "# no interpreter line"])
def test_script_shims(mode, first_line, tmp_path, faults):
    shim = tmp_path / "shim"
    shim.write_text(f'{first_line}\nexec {faults} "$@"\n')
    shim.chmod(0o755)
    result = crashtriage("run", *mode, "--", shim, "write_null")
    assert result.returncode == 139
    assert "SIGSEGV in write_null" in result.stderr


@both_modes
def test_signals_that_the_program_handles_are_no_crash(mode, faults):
    assert crashtriage("run", *mode, "--", faults, "handled").returncode == 0
    trapped = "import os, signal; signal.signal(5, lambda *_: print('got it')); os.kill(os.getpid(), 5)"
    assert crashtriage("run", *mode, "--", PYTHON, "-c", trapped).stdout == "got it\n"
    assert json_lines("list", "--json") == []


@both_modes
def test_a_signal_sent_by_name_to_crashtriage_and_the_program_arrives_once(mode):
    script = (
        "import signal, time; got = []; signal.signal(15, lambda *_: got.append(1)); print(flush=True)\n"
        "while not got: time.sleep(0.01)\ntime.sleep(0.5); raise SystemExit(40 + len(got))"
    )
    command = [*CRASHTRIAGE, "run", *mode, "--", PYTHON, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        # Those that `pkill -f` would find by the program's text, the program first.
        for pid in reversed(procfs.tree(process.pid)):
            if b"SystemExit" in procfs.read(pid, "cmdline"):
                os.kill(pid, signal.SIGTERM)
        assert process.wait() == 41


def test_a_closed_pipe_reaches_the_program():
    with subprocess.Popen([*CRASHTRIAGE, "run", "--", "yes"], stdout=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.wait() == 128 + signal.SIGPIPE


def test_heavy_output_passes_whole_in_bounded_memory():
    command = [*CRASHTRIAGE, "run", "--", "head", "-c", str(500 << 20), "/dev/zero"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        size = peak = 0
        while block := process.stdout.read(50 << 20):
            size += len(block)
            if size < 400 << 20:
                with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
                    pump = children.read().split()[0]
                with open(f"/proc/{pump}/statm") as memory:
                    peak = max(peak, int(memory.read().split()[1]) * 4096)
    assert size == 500 << 20
    assert 0 < peak < 100 << 20


def test_300_subprocesses_from_4_threads():
    script = (
        "import subprocess; from concurrent.futures import ThreadPoolExecutor as Pool\n"
        "print(sum(Pool(4).map(lambda _: subprocess.run(['true']).returncode == 0, range(300))))"
    )
    assert crashtriage("run", "--", PYTHON, "-c", script).stdout == "300\n"


def test_a_daemon_outlives_the_run_and_keeps_its_output(tmp_path):
    log, go = tmp_path / "log", tmp_path / "go"
    script = f"(until [ -e {go} ]; do sleep 0.05; done; echo late) &"
    with log.open("w") as file:
        subprocess.run([*CRASHTRIAGE, "run", "--", "sh", "-c", script], stdout=file, stderr=file, check=True)
    go.touch()
    wait_for(lambda: log.read_text() == "late\n")


@both_modes
def test_the_program_finishes_if_crashtriage_is_killed(mode):
    command = [*CRASHTRIAGE, "run", *mode, "--", "sh", "-c", "echo started; read line; sleep 0.2; echo finished"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.kill()
        assert process.communicate("go\n", timeout=30)[0] == "finished\n"


@pytest.mark.parametrize("name", [b"gdb\n", b"ct-monitor\n"])
def test_the_program_finishes_if_what_watches_it_is_killed(name):
    script = (
        "import time; print(flush=True); input(); time.sleep(1); import ctypes; ctypes.CDLL('libstdc++.so.6'); "
        "print('finished')"
    )
    command = [*CRASHTRIAGE, "run", "--live", "--", PYTHON, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        (watcher,) = [pid for pid in procfs.tree(process.pid) if procfs.read(pid, "comm") == name]
        os.kill(watcher, signal.SIGKILL)
        assert (process.communicate("\n", timeout=30)[0], process.returncode) == ("finished\n", 0)


def test_closed_streams(faults):
    assert (
        subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *CRASHTRIAGE, "run", faults, "write_null"]).returncode
        == 139
    )


def test_a_closed_standard_error_costs_neither_status_nor_report(faults, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*CRASHTRIAGE, "run", "--report", tmp_path / "report.md", "--", faults, "write_null"]
    assert subprocess.run(command, stdout=writer, stderr=writer).returncode == 139
    os.close(writer)
    assert "write_null" in (tmp_path / "report.md").read_text()


def test_a_write_error_that_the_program_cannot_see_fails_the_run(tmp_path):
    """The size limit comes only after the start, and only for the process that copies the output."""
    command = [*CRASHTRIAGE, "run", "--", "sh", "-c", "echo started >&2; read line; echo lost"]
    with (tmp_path / "log").open("w") as log:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=subprocess.PIPE, text=True)
    process.stderr.readline()
    resource.prlimit(procfs.children(process.pid)[0], resource.RLIMIT_FSIZE, (0, 0))
    assert "File too large" in process.communicate("\n")[1]
    assert process.returncode == 1


def test_a_file_that_the_program_writes_itself_is_read_as_its_log(tmp_path):
    log = tmp_path / "log"
    log.write_text("from an earlier run\n")
    script = f'ulimit -f 100000; "$@" >>{log} 2>&1'
    subprocess.run(["sh", "-c", script, "sh", *CRASHTRIAGE, "run", "sh", "-c", "echo now; kill -SEGV $$"])
    assert latest_crash()["log_tail"] == ["now"]
