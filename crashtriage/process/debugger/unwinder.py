"""One gdb that unwinds snapshots, one after another."""

import os
import resource
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from crashtriage.process.debugger.mi import Gdb, GdbFailure, GdbRefusal, Record, console, register_values
from crashtriage.process.debugger.snapshot import Snapshot
from crashtriage.process.elf.address_space import LoadedModule
from crashtriage.process.elf.architecture import Architecture
from crashtriage.process.elf.process_state import ThreadState

FRAME_LIMIT = 2000
_SETTINGS = [
    "confirm off",
    "backtrace past-main on",
    "backtrace past-entry on",
    "print frame-arguments none",
    "print thread-events off",
]
_FORGET = [console("core-file"), console("symbol-file"), console("exec-file")]


class Unwinder:
    def __init__(self) -> None:
        self._gdb: Gdb | None = None
        self._held = ExitStack()  # what gdb reads from
        self._was_remote = False
        self._thread_numbers: list[int] = []
        self._register_names: dict[int, str] = {}

    def start(self) -> None:
        """Let gdb load while other work goes on. A failure shows when it is first needed."""
        with suppress(GdbFailure):
            self._running()

    def _running(self) -> Gdb:
        if self._gdb is None or self._gdb.pid is None:
            self._gdb = Gdb(with_events=False)
        return self._gdb

    @contextmanager
    def session(self) -> Iterator[None]:
        """A snapshot's frames and registers can be asked for until this ends."""
        with self._held:
            yield

    def load(self, snapshot: Snapshot, threads: list[ThreadState], architecture: Architecture) -> None:
        numbered = [ThreadState(index + 1, thread.registers) for index, thread in enumerate(threads)]
        may_write_files = resource.getrlimit(resource.RLIMIT_FSIZE)[0] == resource.RLIM_INFINITY
        hand_over = self._as_files if may_write_files else self._as_remote_target
        commands = hand_over(snapshot, numbered, architecture)
        gdb = self._running()
        gdb.ask_all([*(f"-gdb-set {setting}" for setting in _SETTINGS), *_FORGET])
        try:
            for command in commands:
                gdb.ask(command)
            self._thread_numbers = _thread_numbers(gdb, len(threads))
            names = gdb.ask("-data-list-register-names")["register-names"]
            self._register_names = {names.index(name): name for name in (architecture.sp, *architecture.callee_saved)}
        except GdbRefusal as error:
            raise GdbRefusal(f"gdb refused the {architecture.name} stacks: {str(error).strip()}") from error
        except (LookupError, ValueError) as error:
            raise GdbRefusal(
                f"this gdb cannot read the {architecture.name} architecture. "
                "Install gdb-multiarch and set CRASHTRIAGE_GDB=gdb-multiarch."
            ) from error

    def _as_files(self, snapshot: Snapshot, threads: list[ThreadState], _: Architecture) -> list[str]:
        executable, core = self._in_memory(snapshot.executable()), self._in_memory(snapshot.core(threads))
        return [f"-file-exec-and-symbols {executable}", f"-target-select core {core}"]

    def _as_remote_target(
        self, snapshot: Snapshot, threads: list[ThreadState], architecture: Architecture
    ) -> list[str]:
        from crashtriage.process.debugger.remote import EXECUTABLE, RemoteSnapshot

        if self._was_remote:
            self.close()  # gdb 13 can crash when it goes from one remote target to the next
        self._was_remote = True
        remote = RemoteSnapshot(snapshot, threads, architecture)
        self._held.callback(remote.close)
        return [
            f"-gdb-set architecture {architecture.gdb_name}",
            "-gdb-set osabi GNU/Linux",
            f"-target-select remote {remote.terminal}",
            console(f"add-symbol-file {EXECUTABLE}"),
        ]

    def _in_memory(self, data: bytes) -> str:
        """A snapshot holds the process's stacks, so it goes to no disk, and needs no temporary folder."""
        descriptor = os.memfd_create("crashtriage")
        name = self._name_for_gdb(descriptor)
        with open(descriptor, "wb", closefd=False) as file:
            file.write(data)
        return name

    def _name_for_gdb(self, descriptor: int) -> str:
        """A plain name, so that none from a core reaches gdb's command line."""
        self._held.callback(os.close, descriptor)
        # Not getpid(): in a pid namespace, /proc may still number processes as the host does.
        return f"/proc/{os.readlink('/proc/self')}/fd/{descriptor}"

    def add_debug_info(self, module: LoadedModule, path: str) -> None:
        name = self._name_for_gdb(os.open(path, os.O_RDONLY))
        self._running().ask_all([console(f"add-symbol-file {name} -o {module.bias:#x}")])

    def frames(self, threads: Iterable[int]) -> list[list[Record]]:
        numbers = [self._thread_numbers[thread] for thread in threads]
        commands = [f"-stack-list-frames --thread {number} 0 {FRAME_LIMIT - 1}" for number in numbers]
        return [answer.get("stack", []) for answer in self._running().ask_all(commands)]

    def registers(self, thread: int, level: int) -> dict[str, int]:
        """The stack pointer and those callee-saved registers that gdb can recover in a frame."""
        place = f"--thread {self._thread_numbers[thread]} --frame {level}"
        numbers = " ".join(map(str, self._register_names))
        (answer,) = self._running().ask_all([f"-data-list-register-values {place} x {numbers}"])
        return register_values(answer, self._register_names)

    def close(self) -> None:
        if self._gdb:
            self._gdb.close()


def _thread_numbers(gdb: Gdb, expected: int) -> list[int]:
    """gdb numbers a core's threads in the order of its notes."""
    listed = gdb.ask("-thread-list-ids")["thread-ids"]["thread-id"]
    numbers = sorted(map(int, listed if isinstance(listed, list) else [listed]))
    if len(numbers) != expected:
        raise LookupError("gdb did not find the threads")
    return numbers
