"""One gdb that unwinds snapshots, one after another."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress

from crashtriage.process.debugger.memory_files import MemoryFiles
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
        self._files = MemoryFiles()
        self._thread_numbers: list[int] = []
        self._register_names: dict[int, str] = {}

    def start(self) -> None:
        """Let gdb load while other work goes on. A failure shows when it is first needed."""
        with suppress(GdbFailure):
            self._running()

    def _running(self) -> Gdb:
        if self._gdb is None or self._gdb.pid is None:
            self._gdb = Gdb()
        return self._gdb

    @contextmanager
    def session(self) -> Iterator[None]:
        """A snapshot's frames and registers can be asked for until this ends."""
        with closing(self._files):
            yield

    def load(self, snapshot: Snapshot, threads: list[ThreadState], architecture: Architecture) -> None:
        numbered = [ThreadState(index + 1, thread.registers) for index, thread in enumerate(threads)]
        core, executable = self._files.holding(snapshot.core(numbered)), self._files.holding(snapshot.executable())
        gdb = self._running()
        gdb.ask_all([*(f"-gdb-set {setting}" for setting in _SETTINGS), *_FORGET])
        try:
            gdb.ask(f"-file-exec-and-symbols {executable}")
            gdb.ask(f"-target-select core {core}")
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
        gdb.events.clear()

    def add_debug_info(self, module: LoadedModule, path: str) -> None:
        self._running().ask_all([console(f"add-symbol-file {self._files.alias(path)} -o {module.bias:#x}")])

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
