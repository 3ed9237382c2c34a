"""From a core to a `Crash`, through the same capture as a live process."""

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import BinaryIO

from crashtriage.common.clock import timestamp
from crashtriage.common.errors import UserError
from crashtriage.memory import glibc
from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import Reader
from crashtriage.model.crash import Crash
from crashtriage.model.enums import Kind, Origin
from crashtriage.process.capture.environment import model_files
from crashtriage.process.capture.evidence import Capture
from crashtriage.process.capture.python_frames import core_threads
from crashtriage.process.cores.options import CoreOptions
from crashtriage.process.debugger.unwinder import Unwinder
from crashtriage.process.elf.core_reader import CoreFile
from crashtriage.process.elf.process_state import AT_EXECFN, CRASH_SIGNALS, ProcessState
from crashtriage.text.reader import add_log


def _places(options: CoreOptions, main: str | None, path: str) -> Iterator[tuple[str, bool]]:
    if options.executable and path == main:
        yield options.executable, True
    if options.sysroot:
        yield os.path.join(options.sysroot, path.lstrip("/")), True
        # /lib is a link to /usr/lib on some systems only, and a copied library may lie loose in the folder.
        yield os.path.join(options.sysroot, path.removeprefix("/usr").lstrip("/")), False
        yield os.path.join(options.sysroot, os.path.basename(path)), False
    yield path, False
    if options.executable and main:
        # A program that was moved usually took its libraries along.
        moved = os.path.dirname(os.path.realpath(options.executable))
        yield os.path.normpath(os.path.join(moved, os.path.relpath(path, os.path.dirname(main)))), False


def load_state(core: CoreFile, options: CoreOptions) -> ProcessState:
    state = core.process_state(partial(_places, options, core.executable_path))
    with suppress(Unreadable):
        reader = Reader(state.space, state.space)
        state.arguments = glibc.start_arguments(reader, state.auxv, state.auxiliary(AT_EXECFN)) or state.arguments
    return state


def _shortcomings(core: CoreFile) -> Iterator[str]:
    if core.size < core.full_size:
        yield (
            f"The core is truncated: {core.size:,} of {core.full_size:,} bytes. What is missing from this report was "
            "in the lost part. Raise `ulimit -c` or systemd-coredump's ProcessSizeMax, or use `crashtriage run`."
        )
    if not core.executable_path:
        yield (
            "The core does not say which files were mapped, so its frames have no names. "
            "`crashtriage run` needs no core."
        )


def analyse_core(file: BinaryIO, modified: float, options: CoreOptions, unwinder: Unwinder) -> Crash:
    core = CoreFile(file, modified)
    state = load_state(core, options)
    number = state.signal.number if state.signal else 0
    # The notes hold the pid and every register, so they identify the crash in any copy of its core.
    identity = hashlib.sha256(b"".join(note.content for note in core.notes[:4])).hexdigest()[:16]
    crash = Crash(
        Kind.CRASH if number in CRASH_SIGNALS else Kind.HANG,
        Origin.CORE,
        identity,
        time=timestamp(modified),
        command=state.arguments,
    )
    crash.notes += _shortcomings(core)
    # By descriptor, since an unpacked core has no name.
    threads = partial(core_threads, f"/proc/self/fd/{file.fileno()}")
    capture = Capture(state, crash).run(unwinder, threads)
    if capture.gdb_failure:
        raise UserError(str(capture.gdb_failure))
    if crash.process.directory and not options.sysroot:
        crash.environment.model_files = model_files(state.arguments, crash.process.directory, modified)
    with open(options.log, "rb") if options.log else io.BytesIO() as log:
        add_log(crash, log, capture.unflushed)
    return crash
