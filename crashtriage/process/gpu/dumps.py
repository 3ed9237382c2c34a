"""`run --gpu`: have the driver dump a faulting kernel, and add the dump to the crash of the process that it aborts."""

import glob
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

from crashtriage.common.errors import UserError
from crashtriage.model.crash import Crash, GpuFault, Process
from crashtriage.model.enums import Kind, Origin
from crashtriage.process.gpu.locate import find_cuda_gdb
from crashtriage.process.launch.options import Launch, Outcome
from crashtriage.process.launch.supervisor import run_program

_FILE = "CUDA_COREDUMP_FILE"
_SETTINGS = {
    "CUDA_ENABLE_COREDUMP_ON_EXCEPTION": "1",
    # Never add skip_abort: the program would not get the error either, and would go on with wrong results.
    "CUDA_COREDUMP_GENERATION_FLAGS": (
        "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,skip_constbank_memory"
    ),
    # Each launch waits for its kernel, so the launching line is still on the stack at the fault.
    "CUDA_LAUNCH_BLOCKING": "1",
}
KEPT_SUFFIX = ".gpu"
# In a dump's name the driver replaces %p by the pid, %h by the host and %t by the time.
_HOST_OR_TIME = re.compile(r"%[ht]")


def run_with_gpu_dumps(launch: Launch) -> Outcome:
    """Like `run_program`. Settings that the user made win."""
    with tempfile.TemporaryDirectory(prefix="crashtriage-gpu-") as folder:
        wanted = {**_SETTINGS, _FILE: os.path.join(folder, "%p")}
        if find_cuda_gdb() is None:
            wanted["CUDA_COREDUMP_SHOW_PROGRESS"] = "1"  # the driver then prints the error and the kernel itself
        added = {name: value for name, value in wanted.items() if name not in launch.environment}
        launch.injected = added | launch.injected
        dumps = _Dumps(launch, Path(folder))
        launch.on_crash = dumps.complete
        outcome = run_program(launch)
        dumps.report_the_rest()
    outcome.crashes = dumps.crashes
    return outcome


class _Dumps:
    def __init__(self, launch: Launch, folder: Path) -> None:
        self.crashes: list[Crash] = []
        self._launch, self._folder = launch, folder
        self._report = launch.on_crash
        self._pattern = (launch.environment | launch.injected)[_FILE]
        self._keep_at = launch.core
        self._started = time.time()

    def complete(self, crash: Crash) -> None:
        if dump := self._dump_of(crash):
            self._add(crash, dump)
        self.crashes.append(crash)
        self._report(crash)

    def report_the_rest(self) -> None:
        """The dumps of processes whose end was not seen, as under --no-trace."""
        for dump in self._unread():
            pid = int(dump.name) if dump.name.isdecimal() else None
            crash = Crash(
                Kind.CRASH, Origin.RUN, os.urandom(8).hex(), command=self._launch.command, process=Process(pid)
            )
            crash.environment.injected = self._launch.injected
            self._add(crash, dump)
            self.crashes.append(crash)
            self._report(crash)

    def _unread(self) -> list[Path]:
        return sorted(self._folder.iterdir(), key=lambda dump: dump.stat().st_mtime)

    def _dump_of(self, crash: Crash) -> Path | None:
        if not (crash.gpu or crash.signal == "SIGABRT"):
            return None
        if crash.process.pid is None:  # only its output is known
            return next(iter(self._unread()), None)
        name = _HOST_OR_TIME.sub("*", glob.escape(self._pattern)).replace("%p", str(crash.process.pid))
        folder = glob.escape(crash.process.directory or ".")
        found = (Path(path) for path in glob.glob(os.path.join(folder, name)))
        return next((dump for dump in found if dump.is_file() and dump.stat().st_mtime >= self._started - 1), None)

    def _add(self, crash: Crash, dump: Path) -> None:
        from crashtriage.process.gpu.analysis import add_gpu_core, analyse_gpu_core

        try:
            with dump.open("rb") as file:
                add_gpu_core(crash, analyse_gpu_core(file, time.time())[0])
        except (UserError, OSError) as problem:
            crash.gpu = crash.gpu or GpuFault()
            crash.notes.append(f"The driver's dump was not read: {problem}")
        self._keep(crash, dump)
        if dump.parent == self._folder:
            dump.unlink()

    def _keep(self, crash: Crash, dump: Path) -> None:
        """Like the CPU's core, only the first is kept."""
        if self._keep_at is None:
            return
        kept, self._keep_at = f"{self._keep_at}{KEPT_SUFFIX}", None
        try:
            with dump.open("rb") as source, open(kept, "wb", opener=_private) as target:
                shutil.copyfileobj(source, target)
        except OSError as error:
            crash.notes.append(f"The GPU core could not be written to {kept}: {error.strerror}.")


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
