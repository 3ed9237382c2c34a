"""Every thread's native stack: gdb unwinds a snapshot, and the libraries' own symbols name the frames."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

from crashtriage.common.demangle import demangle
from crashtriage.memory.protocols import Unreadable
from crashtriage.model.crash import SIGNAL_FRAME, Frame
from crashtriage.process.debugger.mi import GdbFailure, Record
from crashtriage.process.debugger.snapshot import Snapshot
from crashtriage.process.debugger.unwinder import Unwinder
from crashtriage.process.elf.address_space import AddressSpace, LoadedModule
from crashtriage.process.elf.process_state import ProcessState, ThreadState
from crashtriage.process.elf.unwind_tables import rules_at

# Their debug info costs more time than all else, and only adds the runtime's own inlined helpers.
_RUNTIME = re.compile(r"(lib)?python[\d.]*[dmt]?(\.so|$)|lib(c|m|pthread)[.-]|ld-")
_OUTERMOST = re.compile(r"_*(start|clone3?|libc_start_main|thread_start|main)")
_SCAN_WORDS, _SCAN_CANDIDATES = 8192, 12


@dataclass
class Unwound:
    """A frame, and where gdb has its registers."""

    frame: Frame
    unwinder: Unwinder
    thread: int
    level: int
    caller_level: int

    @property
    def function(self) -> str | None:
        return self.frame.function

    def stack_pointer(self, level: int | None = None) -> int:
        registers = self.unwinder.registers(self.thread, self.level if level is None else level)
        if pointer := registers.get("rsp") or registers.get("sp"):
            return pointer
        raise Unreadable

    def stack_range(self) -> tuple[int, int]:
        return self.stack_pointer(), self.stack_pointer(self.caller_level)

    def register_values(self) -> list[int]:
        return list(self.unwinder.registers(self.thread, self.level).values())


@dataclass
class Stacks:
    threads: list[list[Unwound]]
    notes: list[str] = field(default_factory=list)


def name_frame(space: AddressSpace, address: int, is_return_address: bool) -> Frame:
    module = space.module_at(address)
    if module is None:
        return Frame(address=address)
    symbol = module.image.function_at(address - module.bias - is_return_address) if module.image else None
    return Frame(symbol and demangle(symbol), module.name, address, address - module.base)


def _is_inlined(records: list[Record], level: int) -> bool:
    """MI does not say. An inlined frame has its caller's address; a recursive one has its name too."""
    here, caller = records[level], records[level + 1] if level + 1 < len(records) else {}
    return "file" in here and here.get("addr") == caller.get("addr") and here["func"] != caller.get("func")


class StackCapture:
    def __init__(self, state: ProcessState, unwinder: Unwinder) -> None:
        self._state, self._space, self._unwinder = state, state.space, unwinder
        self._snapshot = Snapshot(state)

    def run(self) -> Stacks:
        stacks = self._unwind(self._state.threads)
        while self._add_interrupted_stacks(stacks):
            stacks = self._unwind(self._state.threads)
        resumed = self._resume_after_gap(stacks[0])
        notes = []
        try:
            if self._load_debug_info([entry.frame for entry in stacks[0] + resumed]):
                stacks = self._list(range(len(stacks)))
                resumed = self._list(range(resumed[0].thread, resumed[0].thread + 1))[0] if resumed else []
        except GdbFailure as failure:
            notes.append(f"No source lines or inlined frames: {failure}")
            self._unwinder.load(self._snapshot, self._state.threads, self._state.architecture)
            resumed = []
        for entry in resumed:
            entry.frame.scanned = True
        return Stacks([stacks[0] + resumed, *stacks[1:]], notes)

    def _add_interrupted_stacks(self, stacks: list[list[Unwound]]) -> bool:
        """A handler on an alternate stack, such as faulthandler's, hides the stack that it interrupted.

        The signal frame says where that is. gdb cannot: it drops a frame whose unwind rules read the absent stack.
        """
        offset = self._state.architecture.signal_frame_sp_offset
        added = False
        for trampoline in (entry for stack in stacks for entry in stack if entry.function == SIGNAL_FRAME):
            with suppress(Unreadable):
                saved = self._space.read(trampoline.stack_pointer() + offset, 8)
                added |= self._snapshot.add_stack(int.from_bytes(saved, "little"))
        return added

    def _unwind(self, threads: list[ThreadState], first: int = 0) -> list[list[Unwound]]:
        self._unwinder.load(self._snapshot, threads, self._state.architecture)
        return self._list(range(first, len(threads)))

    def _list(self, threads: range) -> list[list[Unwound]]:
        return [self._trusted(*pair) for pair in zip(threads, self._unwinder.frames(threads), strict=True)]

    def _trusted(self, thread: int, records: list[Record]) -> list[Unwound]:
        """Without unwind rules gdb takes any stack word for a return address, so stop at the first false one."""
        stack: list[Unwound] = []
        exact = thread < len(self._state.threads)
        guessing = False
        for level, record in enumerate(records):
            address = int(record["addr"], 16) if record.get("addr", "").startswith("0x") else 0
            if record.get("func") == SIGNAL_FRAME:
                frame = name_frame(self._space, address, False)
                frame.function, exact, guessing = SIGNAL_FRAME, True, False
                stack.append(Unwound(frame, self._unwinder, thread, level, level + 1))
                continue
            if not exact and not (self._follows_call(address) if guessing else self._space.is_code(address)):
                break
            frame = name_frame(self._space, address, not exact)
            frame.inlined = _is_inlined(records, level)
            if "file" in record:
                frame.file, frame.line = record["file"], int(record.get("line", 0)) or None
                frame.function = record["func"] if frame.inlined else frame.function or record["func"]
            stack.append(Unwound(frame, self._unwinder, thread, level, level + 1))
            if not frame.inlined:
                module = self._space.module_at(address)
                if frame.function == "main" or (module and module.problem):
                    break
                guessing, exact = rules_at(module, address - (not exact)) is None, False
        return stack

    def _follows_call(self, address: int) -> bool:
        try:
            code = self._space.read(address - 8, 8)
        except Unreadable:
            return self._space.is_code(address)
        return self._space.is_code(address) and bool(self._state.architecture.call.search(code))

    def _resume_after_gap(self, stack: list[Unwound]) -> list[Unwound]:
        """Past code with no unwind rules, try each return address in the stack; keep the first that reaches the end."""
        last = stack[-1] if stack else None
        if last is None or last.frame.address is None:
            return []
        if any(rules_at(self._space.module_at(last.frame.address), last.frame.address - back) for back in (0, 1)):
            return []
        try:
            guesses = self._guesses(last)
        except Unreadable:
            return []
        threads = self._state.threads
        for attempt in self._unwind(threads + guesses, len(threads)) if guesses else []:
            if any(_OUTERMOST.fullmatch(entry.function or "") for entry in attempt[-2:]):
                return attempt
        return []

    def _guesses(self, last: Unwound) -> list[ThreadState]:
        architecture, start = self._state.architecture, last.stack_pointer()
        registers = self._unwinder.registers(last.thread, last.level)
        words = self._snapshot.words_from(start)[:_SCAN_WORDS]
        guesses: list[ThreadState] = []
        for index, word in enumerate(words):
            address = word & architecture.address_mask
            if rules_at(self._space.module_at(address), address) and self._follows_call(address):
                place = {architecture.pc: address, architecture.sp: start + 8 * index + 8}
                # The lost function either saved its caller's frame pointer beside the return address, or left it.
                saved = {architecture.frame_pointer: words[max(index - 1, 0)]}
                guesses += [ThreadState(0, registers | place | saved), ThreadState(0, registers | place)]
                if len(guesses) >= 2 * _SCAN_CANDIDATES:
                    break
        return guesses

    def _load_debug_info(self, frames: list[Frame]) -> bool:
        modules: dict[LoadedModule, str] = {}
        for frame in frames:
            module = self._space.module_at(frame.address or 0)
            if module and module.image and not _RUNTIME.match(module.name) and "/lib-dynload/" not in module.path:
                debug = module.image.debug_image
                if debug and debug.path:
                    modules[module] = debug.path
        for module, path in modules.items():
            self._unwinder.add_debug_info(module, path)
        return bool(modules)
