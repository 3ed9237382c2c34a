"""Every thread's native stack: gdb unwinds a snapshot, and the libraries' own symbols name the frames."""

import logging
import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field

from crashtriage.common.demangle import demangle
from crashtriage.memory.protocols import Unreadable
from crashtriage.model.crash import SIGNAL_FRAME, Frame
from crashtriage.process.debugger.mi import GdbFailure, Record
from crashtriage.process.debugger.snapshot import Snapshot
from crashtriage.process.debugger.unwinder import FRAME_LIMIT, Unwinder
from crashtriage.process.elf.address_space import AddressSpace, LoadedModule
from crashtriage.process.elf.process_state import ProcessState, ThreadState
from crashtriage.process.elf.unwind_tables import rules_at

_log = logging.getLogger(__name__)
# CPython and glibc: libpython3.11.so.1.0, python3.14t, libc.so.6, ld-linux-x86-64.so.2.
# Their debug info costs more time than all else, and only adds their own inlined helpers.
_LANGUAGE_RUNTIME = re.compile(r"(lib)?python[\d.]*[dmt]?(\.so|$)|lib(c|m|pthread)[.-]|ld-")
# Where a whole stack ends: _start, __clone3, main.
_OUTERMOST = re.compile(r"_*(start|clone3?|libc_start_main|thread_start|main)")
_SCAN_WORDS, _SCAN_CANDIDATES = 8192, 12
_MOST_ROUNDS = 6  # each finds the rest of a stack, or the one that a handler interrupted


@dataclass
class Unwound:
    """A frame, and where gdb has its registers."""

    frame: Frame
    unwinder: Unwinder
    thread: int
    level: int

    @property
    def function(self) -> str | None:
        return self.frame.function

    def registers(self) -> dict[str, int]:
        return self.unwinder.registers(self.thread, self.level)

    def stack_pointer(self) -> int:
        return _stack_pointer(self.registers())

    def stack_range(self) -> tuple[int, int]:
        return self.stack_pointer(), _stack_pointer(self.unwinder.registers(self.thread, self.level + 1))

    def register_values(self) -> list[int]:
        return list(self.registers().values())

    def in_thread(self, thread: int) -> "Unwound":
        """The same frame, in a thread whose stack is alike."""
        return Unwound(Frame(**vars(self.frame)), self.unwinder, thread, self.level)


def _stack_pointer(registers: dict[str, int]) -> int:
    if pointer := registers.get("rsp") or registers.get("sp"):
        return pointer
    raise Unreadable


@dataclass
class Stacks:
    threads: list[list[Unwound]]
    notes: list[str] = field(default_factory=list)


def name_frame(space: AddressSpace, address: int, is_return_address: bool) -> Frame:
    module = space.module_at(address)
    if module is None:
        return Frame(address=address)
    inside = _inside_function(address, is_return_address)
    symbol = module.image.function_at(inside - module.bias) if module.image else None
    return Frame(symbol and demangle(symbol), module.name, address, address - module.base)


def _inside_function(address: int, is_return_address: bool) -> int:
    """A call that never returns may be the last instruction of its function."""
    return address - 1 if is_return_address else address


def _is_inlined(records: list[Record], level: int) -> bool:
    """MI does not say. An inlined frame has its caller's address; a recursive one has its name too."""
    here = records[level]
    if "file" not in here or level + 1 == len(records):
        return False
    caller = records[level + 1]
    return here.get("addr") == caller.get("addr") and here["func"] != caller.get("func")


def _address_in(record: Record) -> int:
    text = record.get("addr", "")
    return int(text, 16) if text.startswith("0x") else 0


def _has_signal_frame(stack: list[Unwound]) -> bool:
    return any(entry.function == SIGNAL_FRAME for entry in stack)


class StackCapture:
    def __init__(self, state: ProcessState, unwinder: Unwinder) -> None:
        self._state, self._space, self._unwinder = state, state.space, unwinder
        self._snapshot = Snapshot(state)
        self._guessed: list[ThreadState] = []  # gdb has these after the real threads

    def unwind(self) -> list[list[Unwound]]:
        """Without source lines and inlined frames."""
        stacks = self._unwind_all()
        for _ in range(_MOST_ROUNDS):
            if not self._add_interrupted_stacks(stacks) and not self._deepen_unfinished(stacks):
                break
            stacks = self._unwind_all()
        return stacks

    def run(self) -> Stacks:
        stacks = self.unwind()
        # When a worker crashes, the main thread's callers say what it was working on.
        main = [index for index, thread in enumerate(self._state.threads) if thread.id == self._state.pid]
        resumed = {index: self._resume_after_gap(stacks[index]) for index in sorted({0, *main})}
        notes = []
        try:
            if self._load_debug_info([entry.frame for entry in stacks[0] + resumed[0]]):
                stacks = self._list_all()
                resumed = {index: self._list([rest[0].thread])[0] for index, rest in resumed.items() if rest}
        except GdbFailure as failure:
            notes.append(f"No source lines or inlined frames: {failure}")
            self._load(self._state.threads)
            resumed = {}
        for index, rest in resumed.items():
            for entry in rest:
                entry.frame.scanned = True
            stacks[index] += rest
        return Stacks(stacks, notes)

    def _add_interrupted_stacks(self, stacks: list[list[Unwound]]) -> bool:
        """A handler on an alternate stack, such as faulthandler's, hides the stack that it interrupted.

        The signal frame says where that is. gdb cannot: it drops a frame whose unwind rules read the absent stack.
        """
        offset = self._state.architecture.signal_frame_sp_offset
        added = False
        for trampoline in (entry for stack in stacks for entry in stack if entry.function == SIGNAL_FRAME):
            with suppress(Unreadable):
                saved = self._space.read(trampoline.stack_pointer() + offset, 8)
                added |= self._snapshot.add_stack(trampoline.thread, int.from_bytes(saved, "little"))
        return added

    def _deepen_unfinished(self, stacks: list[list[Unwound]]) -> bool:
        deepened = False
        for thread, stack in enumerate(stacks):
            is_whole = bool(stack) and _OUTERMOST.fullmatch(stack[-1].function or "")
            if len(stack) < FRAME_LIMIT and not is_whole:
                deepened |= self._snapshot.deepen(thread)
        return deepened

    def _load(self, threads: list[ThreadState]) -> None:
        self._unwinder.load(self._snapshot, threads, self._state.architecture)

    def _unwind_all(self) -> list[list[Unwound]]:
        self._load(self._state.threads)
        return self._list_all()

    def _list_all(self) -> list[list[Unwound]]:
        """Of threads whose stacks are alike, gdb unwinds only the first."""
        first_of_shape: dict[Hashable, int] = {}
        models = [
            first_of_shape.setdefault(self._snapshot.shape(thread), index)
            for index, thread in enumerate(self._state.threads)
        ]
        stacks = self._by_thread(list(first_of_shape.values()))
        # What a handler interrupted may lie on another stack, which the shape does not cover.
        followers = [index for index in range(len(models)) if index not in stacks]
        stacks |= self._by_thread([index for index in followers if _has_signal_frame(stacks[models[index]])])
        _log.debug("gdb unwound %d of %d threads", len(stacks), len(models))
        return [
            stacks[index] if index in stacks else [entry.in_thread(index) for entry in stacks[model]]
            for index, model in enumerate(models)
        ]

    def _by_thread(self, threads: list[int]) -> dict[int, list[Unwound]]:
        return dict(zip(threads, self._list(threads), strict=True))

    def _list(self, threads: list[int]) -> list[list[Unwound]]:
        listed = zip(threads, self._unwinder.frames(threads), strict=True)
        return [self._trusted(thread, records) for thread, records in listed]

    def _trusted(self, thread: int, records: list[Record]) -> list[Unwound]:
        """Without unwind rules gdb takes any stack word for a return address, so stop at the first false one."""
        stack: list[Unwound] = []
        is_return_address = thread >= len(self._state.threads)  # a guessed thread starts at one
        guessing = False
        for level, record in enumerate(records):
            address = _address_in(record)
            if record.get("func") == SIGNAL_FRAME:
                frame = name_frame(self._space, address, False)
                frame.function = SIGNAL_FRAME
                stack.append(Unwound(frame, self._unwinder, thread, level))
                is_return_address, guessing = False, False
                continue
            is_plausible = self._follows_call if guessing else self._space.is_code
            if is_return_address and not is_plausible(address):
                break
            frame = self._described(records, level, is_return_address)
            stack.append(Unwound(frame, self._unwinder, thread, level))
            if frame.inlined:
                continue
            module = self._space.module_at(address)
            if frame.function == "main" or (module and module.problem):
                break
            guessing = rules_at(module, _inside_function(address, is_return_address)) is None
            is_return_address = True
        return stack

    def _described(self, records: list[Record], level: int, is_return_address: bool) -> Frame:
        record = records[level]
        frame = name_frame(self._space, _address_in(record), is_return_address)
        if "file" in record:
            frame.file, frame.line = record["file"], int(record.get("line", 0)) or None
            frame.inlined = _is_inlined(records, level)
            if frame.inlined or not frame.function:
                frame.function = record["func"]
        return frame

    def _follows_call(self, address: int) -> bool:
        if not self._space.is_code(address):
            return False
        try:
            return bool(self._state.architecture.call.search(self._space.read(address - 8, 8)))
        except Unreadable:
            return True

    def _resume_after_gap(self, stack: list[Unwound]) -> list[Unwound]:
        """Past code with no unwind rules, try each return address in the stack; keep the first that reaches the end."""
        address = stack[-1].frame.address if stack else None
        if address is None:
            return []
        module = self._space.module_at(address)
        if rules_at(module, address) or rules_at(module, address - 1):
            return []
        try:
            guesses = self._guesses(stack[-1])
        except Unreadable:
            return []
        if not guesses:
            return []
        threads = self._state.threads + self._guessed
        self._guessed += guesses
        self._load(threads + guesses)
        for attempt in self._list(list(range(len(threads), len(threads) + len(guesses)))):
            if any(_OUTERMOST.fullmatch(entry.function or "") for entry in attempt[-2:]):
                return attempt
        _log.debug("no return address in the stack leads past %#x to its end", address)
        return []

    def _guesses(self, last: Unwound) -> list[ThreadState]:
        architecture, registers = self._state.architecture, last.registers()
        start = _stack_pointer(registers)
        words = self._snapshot.words_from(start)[:_SCAN_WORDS]
        guesses: list[ThreadState] = []
        for index, address in enumerate(words):
            if self._follows_call(address) and rules_at(self._space.module_at(address), address):
                place = {architecture.pc: address, architecture.sp: start + 8 * index + 8}
                # The lost function either saved its caller's frame pointer beside the return address, or left it.
                saved = {architecture.frame_pointer: words[max(index - 1, 0)]}
                guesses += [ThreadState(0, registers | place | saved), ThreadState(0, registers | place)]
                if len(guesses) >= 2 * _SCAN_CANDIDATES:
                    break
        return guesses

    def _load_debug_info(self, frames: list[Frame]) -> bool:
        loaded = False
        for module in dict.fromkeys(self._space.module_at(frame.address or 0) for frame in frames):
            if module and module.image and not _is_language_runtime(module) and (path := module.image.dwarf_path):
                self._unwinder.add_debug_info(module, path)
                loaded = True
        return loaded


def _is_language_runtime(module: LoadedModule) -> bool:
    return bool(_LANGUAGE_RUNTIME.match(module.name)) or "/lib-dynload/" in module.path
