"""`debug` and `doctor`."""

import os
from typing import Annotated, BinaryIO, NoReturn

import typer

from crashtriage.cli.shared import Executable, Sysroot, say
from crashtriage.common.errors import UserError
from crashtriage.common.printable import one_line


def debug(
    core: Annotated[str | None, typer.Argument(metavar="[CORE]")] = None,
    gdb_arguments: Annotated[list[str] | None, typer.Argument(metavar="[-- GDB ARGS...]")] = None,
    executable: Executable = None,
    sysroot: Sysroot = None,
) -> None:
    """Open a core in gdb, with the printers loaded.

    Without a core, print the line that loads them in any gdb.
    """
    from crashtriage.process.debugger.interactive import printers_script
    from crashtriage.process.debugger.locate import GDB_NOT_FOUND, SAFE_START, find_gdb, gdb_environment

    if core is None:
        print(f"source {printers_script()}")
        return
    from crashtriage.process.cores.analysis import load_state
    from crashtriage.process.cores.options import CoreOptions
    from crashtriage.process.cores.sniff import HEAD_SIZE, unpacked
    from crashtriage.process.cores.unpack import plain_core
    from crashtriage.process.elf.core_reader import CoreFile
    from crashtriage.process.gpu.core_file import is_gpu_core

    gdb = find_gdb()
    if gdb is None:
        raise UserError(GDB_NOT_FOUND)
    try:
        with open(core, "rb") as file, unpacked(file) as stream, plain_core(stream) as plain:
            if is_gpu_core(os.pread(plain.fileno(), HEAD_SIZE, 0)):
                _open_in_cuda_gdb(plain, gdb_arguments or [])
            state = load_state(CoreFile(plain), CoreOptions(executable, sysroot))
            os.set_inheritable(descriptor := os.dup(plain.fileno()), True)
    except UserError as error:
        raise UserError(f"{core}: {error}") from error
    for module in state.space.modules:
        if module.problem:
            say(f"{module.path} is {module.problem}: do not trust what gdb says of its frames.")
    main = state.executable
    arguments = [gdb, *SAFE_START, *(["-iex", f"set sysroot {one_line(sysroot)}"] if sysroot else [])]
    arguments += ["-se", main.image.path] if main and main.image and main.image.path else []
    arguments += ["-c", f"/proc/{os.getpid()}/fd/{descriptor}", "-x", str(printers_script()), *(gdb_arguments or ())]
    os.execve(gdb, arguments, gdb_environment())


def _open_in_cuda_gdb(core: BinaryIO, gdb_arguments: list[str]) -> NoReturn:
    from crashtriage.process.debugger.locate import SAFE_START, gdb_environment
    from crashtriage.process.gpu.core_file import read_header
    from crashtriage.process.gpu.locate import cuda_gdb_for_a_core

    read_header(core)
    program = cuda_gdb_for_a_core()
    os.set_inheritable(core.fileno(), True)
    target = f"target cudacore /proc/{os.getpid()}/fd/{core.fileno()}"
    os.execve(program, [program, *SAFE_START, "-ex", target, *gdb_arguments], gdb_environment())


def doctor() -> None:
    """Check gdb, cuda-gdb, ptrace, cores and the store."""
    from crashtriage.cli.checks import checks

    results = list(checks())
    for check in results:
        state = "MISSING" if check.needed else "note"
        if check.passed:
            state = "ok"
        print(f"{state:<8}{check.name:<10}{one_line(check.detail)}")
    raise typer.Exit(int(any(check.needed and not check.passed for check in results)))
