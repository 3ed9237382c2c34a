"""Python frames through pystack, and their places among the native ones."""

import logging
import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from crashtriage.common.isolation import isolated
from crashtriage.model.crash import Frame, PythonFrame
from crashtriage.process.elf.address_space import LoadedModule
from crashtriage.process.elf.process_state import ProcessState


class PythonStack(NamedTuple):
    version: str
    groups: list[list[PythonFrame]]  # outermost first; one native evaluation frame runs each group


# Gives each thread's stack by its id.
PythonThreads = Callable[[ProcessState], dict[int, PythonStack]]

_log = logging.getLogger(__name__)
_INTERPRETER = re.compile(r"(lib)?python[\d.]*[dmt]?(\.so.*)?")
_FRAME_LIMIT = 2000
_READER_STACK = 512 << 20


def interpreter_module(state: ProcessState) -> LoadedModule | None:
    """The library or executable that holds CPython, whatever the program is called."""
    named = [module for module in state.space.modules if _INTERPRETER.fullmatch(module.name)]
    if named:
        return min(named, key=lambda module: not module.name.startswith("lib"))
    main = state.executable
    return main if main and main.image and main.image.address_of("_PyRuntime") else None


def _engine() -> Any:
    from pystack import engine

    logging.getLogger("pystack").setLevel(logging.CRITICAL + 1)
    os.environ.pop("DEBUGINFOD_URLS", None)  # elfutils would go to the network
    return engine


def live_threads(state: ProcessState) -> dict[int, PythonStack]:
    read = partial(_engine().get_process_threads, state.pid, stop_process=False)
    try:
        return isolated(lambda: _stacks(read))
    except RuntimeError:
        if not isolated(partial(_is_refused, state.threads[0].id)):
            raise
    # Under Yama, the program's descendants may be read only by the tracer itself.
    _log.debug("a child may not read process %d, so pystack runs in the tracer", state.pid)
    return _stacks(read)


def _is_refused(thread: int) -> bool:
    try:
        open(f"/proc/{thread}/mem", "rb").close()
    except PermissionError:
        return True
    return False


def core_threads(core: str, state: ProcessState) -> dict[int, PythonStack]:
    main = state.executable
    if main is None or main.image is None:
        raise FileNotFoundError("the core's executable was not found.")
    moved = [module.image.path for module in state.space.modules if module.image and module.image.path != module.path]
    folders = ":".join(sorted({os.path.dirname(path) for path in moved if path}))
    engine, executable = _engine(), main.image.path
    read = partial(engine.get_process_threads_for_core, core, executable, folders, engine.NativeReportingMode.OFF)
    return isolated(lambda: _stacks(read))


def _stacks(read: Callable[[], list[Any]]) -> dict[int, PythonStack]:
    # pystack recurses once a frame, so a Python stack overflow would overflow ours too.
    usual = threading.stack_size(_READER_STACK)
    try:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(lambda: _grouped(read())).result()
    finally:
        threading.stack_size(usual)


def _grouped(threads: list[Any]) -> dict[int, PythonStack]:
    stacks = {}
    for thread in threads:
        groups: list[list[PythonFrame]] = []
        for frame in list(thread.frames)[-_FRAME_LIMIT:]:
            if frame.is_entry or not groups or (frame.prev and frame.prev.is_shim):
                groups.append([])
            groups[-1].append(PythonFrame(frame.code.filename, frame.code.location.lineno, frame.code.scope))
        stacks[thread.tid] = PythonStack(".".join(map(str, thread.python_version or ())), groups)
    return stacks


def place_frames(stack: PythonStack, native: list[Frame], complete: bool) -> list[PythonFrame]:
    evaluations = [index for index, frame in enumerate(native) if "_PyEval_EvalFrameDefault" in (frame.function or "")]
    if len(evaluations) == len(stack.groups) or not complete:
        for group, index in zip(reversed(stack.groups), evaluations, strict=False):
            for python_frame in group:
                python_frame.native_index = index
    return [frame for group in reversed(stack.groups) for frame in reversed(group)]
