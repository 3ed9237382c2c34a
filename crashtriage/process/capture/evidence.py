"""Gather all the evidence in a stopped process. Each part may fail without costing the others."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from crashtriage.memory import cpython, glibc
from crashtriage.memory.exceptions import current_exception
from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import Reader, attempt
from crashtriage.memory.scene import Scene, StoppedThread
from crashtriage.model.crash import Crash, Frame, Module, Process, Thread, rank_in
from crashtriage.model.cycles import fold_cycles
from crashtriage.process.capture import python_frames
from crashtriage.process.capture.decoders import run_decoders
from crashtriage.process.capture.environment import describe_environment
from crashtriage.process.capture.fault import describe_fault, find_origin
from crashtriage.process.capture.mismatches import find_mismatches
from crashtriage.process.capture.own_code import mark_own_code
from crashtriage.process.debugger.mi import GdbFailure
from crashtriage.process.debugger.stacks import StackCapture, Unwound, name_frame
from crashtriage.process.debugger.unwinder import FRAME_LIMIT, Unwinder
from crashtriage.process.elf.address_space import VDSO, Problem
from crashtriage.process.elf.process_state import ProcessState, signal_name

_LIBRARY_PROBLEMS = {
    Problem.MISSING: "no longer on disk",
    Problem.REPLACED: "rebuilt or replaced since they were loaded",
    Problem.UNVERIFIED: "not shown to be those that were loaded, for want of a build id",
}
_MOST_NAMED = 6


class Capture:
    """After `run`, `crash` has the evidence, and `unflushed` the output that the process never wrote."""

    def __init__(self, state: ProcessState, crash: Crash) -> None:
        self.crash = crash
        self.unflushed = b""
        self.gdb_failure: GdbFailure | None = None
        self.node_depth: int | None = None  # see `Scene.offer_node`
        self._state = state
        self.variables: dict[str, str] = {}
        self._new_reader: Callable[[], Reader] = partial(Reader, state.space, state.space)

    def run(self, unwinder: Unwinder, python_threads: python_frames.PythonThreads) -> "Capture":
        state, crash = self._state, self.crash
        unwinder.start()
        with self._part("environment"):
            self._describe_process()
        threads = [Thread(thread.id, thread.name, [self._top_frame(thread.registers)]) for thread in state.threads]
        unwound: list[list[Unwound]] = [[] for _ in threads]
        with unwinder.session():
            with self._part("native stack"):
                stacks = StackCapture(state, unwinder).run()
                crash.notes += stacks.notes
                for index, stack in enumerate(stacks.threads):
                    unwound[index] = stack
                    threads[index].frames = [entry.frame for entry in stack] or threads[index].frames
            with self._part("fault address"):
                unwound[0] = self._describe_signal(unwound[0], threads[0])
            self._add_threads(threads, python_threads)
            with self._part("C++ exception"):
                self._read_exception(unwound[0])
            scene = self._scene(threads, unwound)
            run_decoders(scene)
            self.node_depth = scene.node_depth
        with self._part("check of the libraries"):
            self._check_libraries()
        self._note_libraries()
        return self

    def _add_threads(self, threads: list[Thread], python_threads: python_frames.PythonThreads) -> None:
        crash = self.crash
        complete = [len(thread.frames) < FRAME_LIMIT // 2 for thread in threads]
        if len(threads[0].frames) >= FRAME_LIMIT - 10:
            crash.notes.append(f"The stack is deeper than {FRAME_LIMIT} frames; the outer ones were not read.")
        for thread in threads:
            thread.frames = fold_cycles(thread.frames)
        with self._part("Python frames"):
            self._add_python(threads, complete, python_threads)
        first, *crash.other_threads = threads
        crash.thread_id, crash.thread_name = first.id, first.name
        crash.frames, crash.python_frames = first.frames, first.python_frames

    @contextmanager
    def _part(self, name: str) -> Iterator[None]:
        try:
            yield
        except GdbFailure as failure:
            self.gdb_failure = failure
            self.crash.notes.append(f"No full {name}: {failure}")
        except Exception as error:
            self.crash.notes.append(f"No {name}: {str(error).strip()[:200] or type(error).__name__}")

    def _top_frame(self, registers: dict[str, int]) -> Frame:
        return name_frame(self._state.space, registers[self._state.architecture.pc], False)

    def _describe_process(self) -> None:
        state, crash, reader = self._state, self.crash, self._new_reader()
        main = state.executable
        crash.signal = signal_name(state.signal.number) if state.signal else None
        crash.modules = [Module(m.path, m.base, m.build_id, m.problem) for m in state.space.modules if m.path != VDSO]
        variables: dict[str, str] = attempt(lambda: glibc.environment(reader, main.name if main else "libc."), {})
        self.variables = variables
        path = main.path if main else None
        crash.process = Process(state.pid, state.name, state.arguments, path, variables.get("PWD"), rank_in(variables))
        crash.environment = describe_environment(state, variables)
        crash.abort_message = attempt(lambda: glibc.abort_message(reader), None)
        for stream in ("stdout", "stderr"):
            self.unflushed += attempt(partial(glibc.pending_output, reader, stream), b"")

    def _describe_signal(self, stack: list[Unwound], thread: Thread) -> list[Unwound]:
        origin = find_origin(self._state, stack)
        self.crash.fault, self.crash.registers = describe_fault(self._state, origin), origin.registers
        if origin.signal and (first := signal_name(origin.signal.number)) != self.crash.signal:
            self.crash.notes.append(f"The program's own handler for {first} then ended it with {self.crash.signal}.")
            self.crash.signal = first
        thread.frames = thread.frames[origin.first_frame :]
        return stack[origin.first_frame :]

    def _read_exception(self, stack: list[Unwound]) -> None:
        architecture = self._state.architecture
        thread_pointer = self._state.threads[0].registers.get(architecture.thread_pointer, 0)
        self.crash.exception = current_exception(self._new_reader(), thread_pointer + architecture.dtv_offset, stack)

    def _scene(self, threads: list[Thread], unwound: list[list[Unwound]]) -> Scene:
        held = [
            StoppedThread(thread, stack, state.registers, state.own_id)
            for thread, stack, state in zip(threads, unwound, self._state.threads, strict=True)
        ]
        interpreter = python_frames.interpreter_module(self._state)
        python_module = interpreter.name if interpreter and not interpreter.problem else None
        return Scene(self.crash, self._new_reader, held, python_module, self.variables)

    def _add_python(self, threads: list[Thread], complete: list[bool], read: python_frames.PythonThreads) -> None:
        interpreter = python_frames.interpreter_module(self._state)
        if interpreter is None:
            return
        if interpreter.problem:
            raise FileNotFoundError(f"they need {interpreter.name}, which is {interpreter.problem}.")
        reader, versions = self._new_reader(), self.crash.environment.versions
        self.unflushed += attempt(lambda: cpython.pending_output(reader, interpreter.name), b"")
        with suppress(Unreadable):
            versions["python"] = cpython.version(reader, interpreter.name)
        by_id = read(self._state)
        for thread, held, whole in zip(threads, self._state.threads, complete, strict=True):
            if found := by_id.get(held.own_id):
                thread.python_frames = python_frames.place_frames(found, thread.frames, whole)
                versions.setdefault("python", found.version)

    def _check_libraries(self) -> None:
        crash, modules = self.crash, self._state.space.modules
        on_stack = [frame.module for frame in crash.frames if frame.module]
        crash.environment.mismatches = find_mismatches(modules, crash.environment.versions, on_stack)
        mark_own_code(crash, modules, self.variables)

    def _note_libraries(self) -> None:
        on_stack = {frame.module for frame in self.crash.frames}
        on_any_stack = on_stack | {frame.module for thread in self.crash.other_threads for frame in thread.frames}
        for problem, description in _LIBRARY_PROBLEMS.items():
            names = [module.name for module in self._state.space.modules if module.problem == problem]
            # Installing a wheel again leaves some libraries unverified, which costs nothing if they were not running.
            if not names or (problem == Problem.UNVERIFIED and on_any_stack.isdisjoint(names)):
                continue
            names.sort(key=lambda name: name not in on_stack)
            more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
            self.crash.notes.append(
                f"Libraries {description}: {', '.join(names[:_MOST_NAMED])}{more}. Their frames have no names, "
                "and callers beyond them may be lost. Point `analyze --sysroot` or `--exe` at the original files."
            )
