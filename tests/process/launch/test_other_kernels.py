"""Systems that these tests do not run on, as the files that they would show."""

import os
import signal

import pytest

from crashtriage.process.elf.architecture import host_architecture
from crashtriage.process.elf.process_state import SignalInfo, ThreadState
from crashtriage.process.launch import procfs
from crashtriage.process.launch.culprit import with_culprit_first
from crashtriage.process.launch.options import Launch
from crashtriage.process.launch.out_of_memory import out_of_memory_kills
from crashtriage.process.launch.supervisor import supervise
from crashtriage.process.launch.watcher import SignalHistory

VERSION_1 = "5:cpu,cpuacct:/other\n4:memory:/slurm/job:7\n0::/\n"
HOST_TOP = {"memory/release_agent": "", "memory/memory.oom_control": "oom_kill 0\n"}


@pytest.mark.parametrize(
    ("groups", "files", "count"),
    [
        (VERSION_1, HOST_TOP | {"memory/slurm/job:7/memory.oom_control": "under_oom 0\noom_kill 2\n"}, 2),
        (VERSION_1, HOST_TOP, 99),
        (VERSION_1, {"memory/memory.oom_control": "oom_kill 3\n"}, 3),
        (VERSION_1, HOST_TOP | {"memory/slurm/job:7/memory.oom_control": "under_oom 0\n"}, 99),
        ("0::/user.slice\n", {"user.slice/memory.events": "oom 5\noom_kill 4\n"}, 4),
        ("0::/\n", {}, 99),
    ],
    ids=["own group", "group is hidden", "container", "group has no count", "version 2", "top of version 2"],
)
def test_out_of_memory_kills(tmp_path, groups, files, count):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": groups, "proc/vmstat": "pgfault 1\noom_kill 99\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert out_of_memory_kills(tmp_path) == count


@pytest.mark.parametrize("live", [False, True])
def test_without_signal_masks_a_handled_signal_hides_no_crash(monkeypatch, live):
    """gVisor's /proc/PID/status has no lines that start with Sig."""
    status = procfs.status
    monkeypatch.setattr(procfs, "status", lambda pid: {k: v for k, v in status(pid).items() if k[:3] != "Sig"})
    script = "ulimit -c 0; trap true SEGV; kill -SEGV $$; kill -ABRT $$"
    outcome = supervise(Launch(["sh", "-c", script], trial=True, live=live))
    assert (outcome.signal, [crash.signal for crash in outcome.crashes]) == (signal.SIGABRT, ["SIGABRT"])
    assert live or outcome.crashes[0].frames


def at(pc):
    return {host_architecture().pc: pc, host_architecture().sp: 0x7000}


def test_the_faulting_thread_is_blamed_while_an_older_kernel_keeps_it_busy():
    signals = {7: SignalHistory(), 8: SignalHistory()}
    for thread, history in signals.items():
        history.add(SignalInfo(signal.SIGSEGV, 1, thread), at(0x100))
    handled_it = ThreadState(7, at(0x200))
    held = with_culprit_first(7, signal.SIGSEGV, {7: handled_it}, [8], signals)
    assert (held.threads, held.signal.address) == ([ThreadState(8, at(0x100)), handled_it], 8)


def test_with_no_signal_and_no_mark_only_the_last_thread_is_blamed():
    stopped = {os.getpid(): ThreadState(os.getpid(), at(0x100))}
    assert with_culprit_first(7, signal.SIGSYS, stopped, [8], {}) is None
    assert with_culprit_first(7, signal.SIGSYS, stopped, [], {}).signal.number == signal.SIGSYS
