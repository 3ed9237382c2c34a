"""Python frames through pystack, and their places among the native ones."""

import logging
import os
import re
import signal
from collections.abc import Callable
from typing import Any

from crashtriage.elf.address_space import LoadedModule
from crashtriage.elf.process_state import ProcessState
from crashtriage.model import Frame, PythonFrame

# Gives pystack's threads.
PythonThreads = Callable[[ProcessState], list[Any]]

_INTERPRETER = re.compile(r"(lib)?python[\d.]*[dmt]?(\.so.*)?")
_FRAME_LIMIT = 2000
_PATIENCE = 60


def interpreter_module(state: ProcessState) -> LoadedModule | None:
    """The library or executable that holds CPython, whatever the program is called."""
    named = [module for module in state.space.modules if _INTERPRETER.fullmatch(module.name)]
    for module in sorted(named, key=lambda module: not module.name.startswith("lib")):
        return module
    main = state.executable
    return main if main and main.image and main.image.address_of("_PyRuntime") else None


def _engine() -> Any:
    from pystack import engine

    logging.getLogger("pystack").setLevel(logging.CRITICAL + 1)
    os.environ.pop("DEBUGINFOD_URLS", None)  # elfutils would go to the network
    return engine


def live_threads(state: ProcessState) -> list[Any]:
    return list(_engine().get_process_threads(state.pid, stop_process=False))


def core_threads(core: str, state: ProcessState) -> list[Any]:
    main = state.executable
    if main is None or main.image is None:
        raise FileNotFoundError("the core's executable was not found")
    moved = [module.image.path for module in state.space.modules if module.image and module.image.path != module.path]
    folders = ":".join(sorted({os.path.dirname(path) for path in moved if path}))
    engine = _engine()
    signal.alarm(_PATIENCE)  # native code that loops on a damaged core ends this worker, which is then replaced
    try:
        return list(engine.get_process_threads_for_core(core, main.image.path, folders, engine.NativeReportingMode.OFF))
    finally:
        signal.alarm(0)


def place_frames(thread: Any, native: list[Frame], complete: bool) -> list[PythonFrame]:
    """One native evaluation frame runs each group of Python frames that starts with an entry frame."""
    groups: list[list[PythonFrame]] = []
    for frame in list(thread.frames)[-_FRAME_LIMIT:]:
        if frame.is_entry or not groups or (frame.prev and frame.prev.is_shim):
            groups.append([])
        groups[-1].append(PythonFrame(frame.code.filename, frame.code.location.lineno, frame.code.scope))
    evaluations = [index for index, frame in enumerate(native) if "_PyEval_EvalFrameDefault" in (frame.function or "")]
    if len(evaluations) == len(groups) or not complete:
        for group, index in zip(reversed(groups), evaluations, strict=False):
            for python_frame in group:
                python_frame.native_index = index
    return [frame for group in reversed(groups) for frame in reversed(group)]
