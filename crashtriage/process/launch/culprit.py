"""Which thread of a dying process brought it down."""

from collections.abc import Mapping

from crashtriage.process.elf.architecture import host_architecture
from crashtriage.process.elf.process_state import SignalInfo, ThreadState
from crashtriage.process.launch import procfs
from crashtriage.process.launch.watcher import SignalHistory, StoppedProcess

_KILLED_BY_SECCOMP = "3"  # SECCOMP_MODE_DEAD, in /proc/PID/status


def with_culprit_first(
    pid: int, number: int, stopped: dict[int, ThreadState], busy: list[int], signals: Mapping[int, SignalHistory]
) -> StoppedProcess | None:
    """None if that is not known.

    Before Linux 5.16, the thread that got the signal waits in the kernel for the others to leave their last stop. So it
    is among the `busy` threads, whose registers cannot be read.
    """
    architecture = host_architecture()
    for thread in (*(thread for thread in signals if thread in stopped), *busy):
        history = signals.get(thread)
        if history is None or history.last is None or history.last[0].number != number:
            continue
        info, registers = history.last
        now = stopped[thread].registers if thread in stopped else registers
        has_moved = any(now[name] != registers[name] for name in (architecture.pc, architecture.sp))
        if not has_moved:
            others = [state for state in stopped.values() if state.id != thread]
            return StoppedProcess(pid, [ThreadState(thread, registers), *others], info, history.handled)
    return _killed_by_seccomp(pid, number, stopped, busy)


def _killed_by_seccomp(
    pid: int, number: int, stopped: dict[int, ThreadState], busy: list[int]
) -> StoppedProcess | None:
    """That gives a tracer no signal to see. Newer kernels mark the thread; on older ones, it is the last one left."""
    marked = [thread for thread in stopped if procfs.status(thread).get("Seccomp") == _KILLED_BY_SECCOMP]
    is_alone = len(stopped) == 1 and not busy
    if not marked and not is_alone:
        return None
    return StoppedProcess(pid, sorted(stopped.values(), key=lambda state: state.id not in marked), SignalInfo(number))
