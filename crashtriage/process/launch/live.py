"""Run the program under gdb/MI from its first instruction. This follows exec, but not forks."""

import os
import re
import signal
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from crashtriage.process.debugger.interactive import prompt
from crashtriage.process.debugger.mi import Gdb, GdbFailure, Record, console, register_values
from crashtriage.process.elf.architecture import host_architecture
from crashtriage.process.elf.format import PF_X
from crashtriage.process.elf.process_state import CRASH_SIGNALS, SignalInfo, ThreadState
from crashtriage.process.launch import procfs
from crashtriage.process.launch.watcher import (
    GpuErrorSeen,
    LiveEnded,
    Paused,
    SignalHistory,
    StoppedProcess,
    Watcher,
)

_SETUP = [
    *(f"-gdb-set {setting}" for setting in ("mi-async on", "confirm off", "auto-solib-add off", "pagination off")),
    # gdb passes other signals on by itself. `handle all` would also pass over cuda-gdb's kernel faults.
    console("handle SIGINT SIGWINCH stop pass"),
]
_SIGINFO_FIELDS = ("si_code", "_sifields._sigfault.si_addr")
_STOP_SIGNALS = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_DRIVER_ERROR = "Cuda Driver error detected"
_CONTINUE = "-exec-continue"


@dataclass
class LiveWatcher(Watcher):
    offer_prompt: bool = False
    _signals: dict[int, SignalHistory] = field(default_factory=lambda: defaultdict(SignalHistory))
    _after_crash: list[str] | None = None  # the commands that let it die
    _paused: bool = False
    # cuda-gdb has taken the error for itself, so a program that went on would compute with garbage.
    _has_gpu_fault: bool = False

    def __post_init__(self) -> None:
        # Attaching to our own waiting child leaves it our environment, terminal and descriptors.
        self._gdb = Gdb()
        try:
            self._gdb.ask_all(_SETUP)
            self._gdb.ask(f"-target-attach {self.pid}")
            self._next_stop(self._gdb.timeout)
            self._gdb.ask(_CONTINUE)
        except GdbFailure:
            self._gdb.close()
            raise

    def step(self, timeout: float) -> None:
        if self._gdb.pid is None:
            super().step(timeout)
            return
        with self._surviving_gdb():
            stop = self._next_stop(timeout)
            self.relay.wait(0, sees_deliveries=True)
            if stop is not None:
                self._stopped(stop)
            elif self._paused and procfs.is_pending(self.pid, signal.SIGCONT):
                self._paused = False
                self._gdb.ask_all([console("signal 0 &")])

    @contextmanager
    def _surviving_gdb(self) -> Iterator[None]:
        try:
            yield
        except GdbFailure as failure:
            if self._has_gpu_fault:
                self._end_the_program()
                return
            self.report(LiveEnded(f"--live ended early, and the program ran on: {failure}"))
            self._gdb.close()
            self._paused = False
            self._remove_loader_breakpoints()
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGCONT)

    def _end_the_program(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
        self._gdb.close()

    def _remove_loader_breakpoints(self) -> None:
        """A gdb that died left them in the dynamic loader, where the next dlopen would be fatal."""
        with suppress(OSError), open(f"/proc/{self.pid}/mem", "r+b", buffering=0) as memory:
            for mapping in procfs.mappings(self.pid):
                if (mapping.flags or 0) & PF_X and os.path.basename(mapping.path).startswith("ld-"):
                    with open(mapping.path, "rb") as loader:
                        code = os.pread(loader.fileno(), mapping.end - mapping.start, mapping.offset)
                    os.pwrite(memory.fileno(), code, mapping.start)

    def _next_stop(self, timeout: float) -> Record | None:
        deadline = time.monotonic() + timeout
        while record := self._gdb.events.popleft() if self._gdb.events else self._gdb.next_record(deadline):
            if record["message"] == "stopped":
                return record["payload"] or {}
            if record["type"] == "console" and _DRIVER_ERROR in record["payload"]:
                self._note_driver_error(record["payload"])
        return None

    def _note_driver_error(self, warning: str) -> None:
        from crashtriage.runtimes.cuda.errors import late_error_in

        if late_error_in(warning):
            self.report(GpuErrorSeen(warning))

    def _stopped(self, stop: Record) -> None:
        if str(stop.get("reason")).startswith("exited"):
            self._paused = False
            self._gdb.close()
            return
        name = stop.get("signal-name", "")
        number = _signal_number(name)
        self.relay.delivering(number, to_program=True)
        if name.startswith("CUDA_EXCEPTION") or (number == signal.SIGTRAP and "CudaFocus" in stop):
            self._faulted_on_gpu(stop)
        elif number in CRASH_SIGNALS:
            self._signalled(stop["thread-id"], signal.Signals(number))
        elif number in _STOP_SIGNALS and procfs.takes_default_action(self.pid, number):
            self._paused = True
            self.report(Paused(number))
        else:
            self._gdb.ask_all([_CONTINUE])

    def _signalled(self, gdb_thread: str, number: signal.Signals) -> None:
        answers = self._gdb.ask_all([f"-data-evaluate-expression (long)$_siginfo.{name}" for name in _SIGINFO_FIELDS])
        code, address = (int(answer.get("value", "0")) for answer in answers)
        info = SignalInfo(number, code, address % (1 << 64))
        threads = self._threads()
        first = threads.pop(gdb_thread)
        history = self._signals[first.id]
        history.add(info, first.registers)
        deliver = [f"-thread-select {gdb_thread}", console(f"signal {number.name} &")]
        if not procfs.takes_default_action(self.pid, number):
            self._gdb.ask_all(deliver)
            return
        # Only this thread is resumed, so that no other runs on before the signal has killed them all.
        held = StoppedProcess(self.pid, [first, *threads.values()], info, history.handled)
        self._crashed(held, ["-gdb-set scheduler-locking on", *deliver])

    def _crashed(self, held: StoppedProcess, resume: list[str]) -> None:
        if self._after_crash is not None:
            self._gdb.ask_all(resume)
            return
        self._after_crash = resume
        self.report(held)

    def release(self, pid: int) -> None:
        with self._surviving_gdb():
            if self.offer_prompt:
                prompt(self._gdb)
            self._gdb.ask_all(self._after_crash or [])
        if self._has_gpu_fault:
            self._end_the_program()

    def is_stopped(self) -> bool:
        return self._paused or super().is_stopped()

    def _faulted_on_gpu(self, stop: Record) -> None:
        from crashtriage.process.gpu.cuda_gdb import fault_at_stop

        self._has_gpu_fault = True
        fault = fault_at_stop(self._gdb, stop)
        self._crashed(StoppedProcess(self.pid, list(self._threads().values()), gpu_fault=fault), [console("kill")])

    def _threads(self) -> dict[str, ThreadState]:
        architecture = host_architecture()
        rows = sorted(self._gdb.ask("-thread-info")["threads"], key=lambda row: int(row["id"]))
        listed = self._gdb.ask(f"-data-list-register-names --thread {rows[0]['id']}")["register-names"]
        wanted = {*architecture.registers, architecture.thread_pointer}
        names = {number: name for number, name in enumerate(listed) if name in wanted}
        numbers = " ".join(map(str, names))
        answers = self._gdb.ask_all(
            [f"-data-list-register-values --thread {row['id']} --frame 0 x {numbers}" for row in rows]
        )
        threads = {}
        for row, answer in zip(rows, answers, strict=True):
            registers = register_values(answer, names)
            kernel_id = re.search(r"(?:LWP|process) (\d+)", row["target-id"])
            if kernel_id and architecture.pc in registers:
                threads[row["id"]] = ThreadState(int(kernel_id[1]), registers)
        return threads

    def close(self) -> None:
        if self._gdb.pid is not None:
            self._gdb.close()
            self._remove_loader_breakpoints()


def _signal_number(name: str) -> int:
    """gdb calls the real-time signals SIG34 and so on. Zero if the stop was for something else."""
    digits = name.removeprefix("SIG")
    return int(digits) if digits.isdigit() else getattr(signal.Signals, name, 0)
