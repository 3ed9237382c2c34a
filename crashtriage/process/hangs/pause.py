"""Stop threads for a moment.

The tracer is a short-lived thread of ours, which never collects a stop and never detaches. When it ends, in whatever
way, the kernel lets every thread go on with the signal that it was about to get. So nothing depends on our clean-up.
"""

import errno
import gc
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from crashtriage.process.elf.architecture import X86_64, host_architecture
from crashtriage.process.launch import procfs, ptrace

Registers = dict[int, dict[str, int]]  # of each thread that stopped

_STOP_PATIENCE = 0.035  # a thread that is stuck in a driver call never stops
_COPY_UNTIL = 0.06
_POLL = 0.0001
_WORD = 1 << 64
_RESTART_UNLESS_HANDLED = 514  # ERESTARTNOHAND
# signal(7) lists the calls that fail with EINTR after any stop: epoll, sigtimedwait, semaphores, timed sockets.
_NOT_RESUMED_BY_THE_KERNEL = {0, 1, 19, 20, 43, 44, 45, 46, 47, 65, 128, 208, 220, 232, 281, 288, 299, 441}


def paused(threads: list[int], copy: Callable[[Registers, float], None]) -> float:
    """Call `copy` while they are stopped, with the time by which it must return. Gives the length of the pause."""
    # Ctrl-Z must not stop us while they wait for us.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU})
    tracer: list[int] = []
    was_collecting = gc.isenabled()
    gc.disable()  # one collection can take longer than the whole pause may
    try:
        with ThreadPoolExecutor(1, initializer=lambda: tracer.append(threading.get_native_id())) as pool:
            started = pool.submit(_trace, threads, copy).result()
    finally:
        _wait_until_gone(tracer)
        ended = time.monotonic()
        if was_collecting:
            gc.enable()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return ended - started


def _wait_until_gone(tracer: list[int]) -> None:
    """`join` returns a little before the kernel has ended a thread."""
    with suppress(ProcessLookupError):
        while tracer:
            os.sched_getaffinity(tracer[0])
            time.sleep(_POLL)


def _trace(threads: list[int], copy: Callable[[Registers, float], None]) -> float:
    seized = list(filter(_seize, threads))
    started = time.monotonic()
    waiting = list(filter(ptrace.interrupt, seized))
    stopped: Registers = {}
    while True:
        for thread in waiting:
            with suppress(ProcessLookupError):  # it has not stopped yet
                stopped[thread] = ptrace.registers(thread, host_architecture())
                _resume_its_call_later(thread, stopped[thread])
        waiting = [thread for thread in waiting if thread not in stopped]
        if not waiting or time.monotonic() - started > _STOP_PATIENCE:
            break
        time.sleep(_POLL)
    copy(stopped, started + _COPY_UNTIL)
    return started


def _seize(thread: int) -> bool:
    try:
        ptrace.seize(thread, follow=False)
    except OSError:
        if procfs.state(thread) not in "ZX":
            raise
        return False
    return True


def _resume_its_call_later(thread: int, registers: dict[str, int]) -> None:
    """A program that handles no signal need not expect EINTR."""
    was_cut_short = registers.get("rax") == _WORD - errno.EINTR
    if was_cut_short and registers["orig_rax"] in _NOT_RESUMED_BY_THE_KERNEL:
        ptrace.set_register(thread, X86_64.registers.index("rax"), _WORD - _RESTART_UNLESS_HANDLED)
