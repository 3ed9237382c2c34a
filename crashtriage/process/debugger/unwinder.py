"""One gdb that unwinds snapshots, one after another."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crashtriage.process.debugger.mi import Gdb, GdbFailure, GdbRefusal, Record, console, quoted, register_values
from crashtriage.process.debugger.snapshot import Snapshot
from crashtriage.process.elf.address_space import LoadedModule
from crashtriage.process.elf.architecture import Architecture
from crashtriage.process.elf.process_state import ThreadState

FRAME_LIMIT = 2000
_SETTINGS = ["confirm off", "backtrace past-main on", "backtrace past-entry on", "print frame-arguments none"]


class Unwinder:
    def __init__(self) -> None:
        self._gdb: Gdb | None = None
        self._folder = Path()
        self._thread_numbers: list[str] = []
        self._register_numbers: dict[str, int] = {}
        self._loads = 0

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
        """Snapshots hold the process's stacks, so their folder is private and short-lived."""
        with tempfile.TemporaryDirectory(prefix="crashtriage-") as folder:
            self._folder = Path(folder)
            yield

    def load(self, snapshot: Snapshot, threads: list[ThreadState], architecture: Architecture) -> None:
        # New names each time, as gdb caches open files by name.
        self._loads += 1
        core, executable = f"{self._loads}.core", f"{self._loads}.exe"
        numbered = [ThreadState(index + 1, thread.registers) for index, thread in enumerate(threads)]
        snapshot.write(numbered, self._folder / core, self._folder / executable)
        gdb = self._running()
        gdb.ask_all([*(f"-gdb-set {setting}" for setting in _SETTINGS), console("core-file"), console("symbol-file")])
        try:
            gdb.ask(f"-environment-cd {quoted(str(self._folder))}")
            gdb.ask(f"-file-exec-and-symbols {executable}")
            gdb.ask(f"-target-select core {core}")
            numbers = {
                re.findall(r"\d+", row["target-id"])[-1]: row["id"] for row in gdb.ask("-thread-info")["threads"]
            }
            self._thread_numbers = [numbers[str(thread.id)] for thread in numbered]
            names = gdb.ask("-data-list-register-names")["register-names"]
            self._register_numbers = {name: names.index(name) for name in (architecture.sp, *architecture.callee_saved)}
        except GdbRefusal as error:
            raise GdbRefusal(f"gdb refused the {architecture.name} stacks: {str(error).strip()}") from error
        except (LookupError, ValueError) as error:
            raise GdbRefusal(
                f"this gdb cannot read the {architecture.name} architecture. "
                "Install gdb-multiarch and set CRASHTRIAGE_GDB=gdb-multiarch."
            ) from error
        gdb.events.clear()

    def add_debug_info(self, module: LoadedModule, path: str) -> None:
        # A link with a plain name keeps the real one out of gdb's command line.
        link = f"{self._loads}-{module.base:x}.debug"
        os.symlink(os.path.abspath(path), self._folder / link)
        self._running().ask_all([console(f"add-symbol-file {link} -o {module.bias:#x}")])

    def frames(self, threads: range) -> list[list[Record]]:
        commands = [f"-stack-list-frames --thread {self._thread_numbers[i]} 0 {FRAME_LIMIT - 1}" for i in threads]
        return [answer.get("stack", []) for answer in self._running().ask_all(commands)]

    def registers(self, thread: int, level: int) -> dict[str, int]:
        """The stack pointer and those callee-saved registers that gdb can recover in a frame."""
        names = {number: name for name, number in self._register_numbers.items()}
        place = f"--thread {self._thread_numbers[thread]} --frame {level}"
        (answer,) = self._running().ask_all([f"-data-list-register-values {place} x {' '.join(map(str, names))}"])
        return register_values(answer, names)

    def close(self) -> None:
        if self._gdb:
            self._gdb.close()
