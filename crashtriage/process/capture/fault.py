"""The signal that started it, where it struck, and what kind of bad access that is."""

import os
import re
import signal
from dataclasses import dataclass

from crashtriage.memory.protocols import Unreadable
from crashtriage.model.crash import SIGNAL_FRAME, Fault
from crashtriage.model.enums import FaultCategory
from crashtriage.process.capture.division import explain_division
from crashtriage.process.debugger.stacks import Unwound
from crashtriage.process.elf.process_state import FAULT_SIGNALS, SI_KERNEL, ProcessState, SignalInfo
from crashtriage.rules.libraries import LIBRARIES

_SENT_CODES = {0: "SI_USER", -1: "SI_QUEUE", -6: "SI_TKILL", SI_KERNEL: "SI_KERNEL"}
_FAULT_CODES: dict[int, tuple[str, ...]] = {
    signal.SIGSEGV: ("SEGV_MAPERR", "SEGV_ACCERR", "SEGV_BNDERR", "SEGV_PKUERR"),
    signal.SIGBUS: ("BUS_ADRALN", "BUS_ADRERR", "BUS_OBJERR"),
    signal.SIGFPE: ("FPE_INTDIV", "FPE_INTOVF", "FPE_FLTDIV", "FPE_FLTOVF", "FPE_FLTUND", "FPE_FLTRES", "FPE_FLTINV"),
    signal.SIGILL: ("ILL_ILLOPC", "ILL_ILLOPN", "ILL_ILLADR", "ILL_ILLTRP", "ILL_PRVOPC"),
}
# How a program signals itself: abort, __GI_raise, __pthread_kill_implementation.
_RAISES = re.compile(r"_*(GI_+)?(raise|gsignal|kill|pthread_kill\w*|abort)")
_PAGE_FAULT = 14
_SEGV_MAPERR, _SEGV_ACCERR = 1, 2
_NULL_REACH = _STACK_REACH = 64 << 10
_LARGEST_FRAME = 16 << 20


@dataclass
class FirstSignal:
    signal: SignalInfo | None
    registers: dict[str, int]
    first_frame: int = 0  # the frames before it are a handler's


def find_origin(state: ProcessState, stack: list[Unwound]) -> FirstSignal:
    """A crash handler that raises the signal again is part of the same crash, and not its cause."""
    last = state.signal
    as_it_ended = FirstSignal(last, state.threads[0].registers)
    if last is None or last.is_fault or not stack:
        return as_it_ended
    # Where the interrupted code starts: after the signal frame, or at the top once the handler has returned.
    first = next((index + 1 for index, entry in enumerate(stack[:-1]) if entry.function == SIGNAL_FRAME), 0)
    in_handler, interrupted = first > 0, stack[first]
    if state.handled:
        handled, registers = state.handled
        # Outside a handler, two different signals sent from one place are just two calls of `kill`.
        is_same_crash = in_handler or handled.is_fault or handled.number == last.number
        if is_same_crash and registers[state.architecture.pc] == interrupted.frame.address:
            return FirstSignal(handled, registers, first)
    if not in_handler:
        return as_it_ended
    was_raised = any(_RAISES.fullmatch(entry.function or "") for entry in stack[first : first + 3])
    if last.number not in FAULT_SIGNALS and not was_raised:
        return as_it_ended
    registers = interrupted.registers() | {state.architecture.pc: interrupted.frame.address or 0}
    return FirstSignal(_from_signal_frame(state, stack[first - 1], last), registers, first)


def _from_signal_frame(state: ProcessState, trampoline: Unwound, last: SignalInfo) -> SignalInfo:
    def word(offset: int) -> int:
        return int.from_bytes(state.space.read(trampoline.stack_pointer() + offset, 8), "little")

    trap_offset = state.architecture.signal_frame_trap_offset
    try:
        if last.number != signal.SIGSEGV or (trap_offset and word(trap_offset) != _PAGE_FAULT):
            return last
        address = word(state.architecture.signal_frame_fault_offset)
    except Unreadable:
        return last
    return SignalInfo(last.number, _SEGV_ACCERR if state.space.mapping_at(address) else _SEGV_MAPERR, address)


def describe_fault(state: ProcessState, origin: FirstSignal) -> Fault:
    info = origin.signal
    if info is None:
        return Fault()
    # A general protection fault, as on a poisoned pointer, reports address 0 without meaning it.
    if not info.is_fault or info.code == SI_KERNEL:
        return Fault(code=_SENT_CODES.get(info.code))
    code_names = dict(enumerate(_FAULT_CODES[info.number], start=1))
    category = _category(state, info, origin.registers) if info.number == signal.SIGSEGV else None
    fault = Fault(info.address, code_names.get(info.code), category)
    if fault.code == "FPE_INTDIV":
        fault.division = explain_division(origin.registers, None if _is_closed(state, info.address) else state.space)
    if fault.code == "BUS_ADRERR":
        _add_mapped_file(fault, state, info.address)
    return fault


def _is_closed(state: ProcessState, address: int) -> bool:
    """NVIDIA's licence forbids disassembly, even of one instruction."""
    module = state.space.module_at(address)
    patterns = [pattern for rules in LIBRARIES for pattern in rules.closed]
    return module is not None and any(re.match(pattern, module.name) for pattern in patterns)


def _add_mapped_file(fault: Fault, state: ProcessState, address: int) -> None:
    mapping = state.space.mapping_at(address)
    if mapping is None or not mapping.path.startswith("/"):
        return
    fault.file, fault.file_offset = mapping.path, mapping.offset + address - mapping.start
    if not mapping.deleted and os.path.isfile(mapping.path):
        fault.file_size = os.path.getsize(mapping.path)


def _category(state: ProcessState, info: SignalInfo, registers: dict[str, int]) -> FaultCategory:
    address = info.address
    if address == registers[state.architecture.pc]:
        return FaultCategory.WILD_JUMP
    if address < _NULL_REACH:
        return FaultCategory.NULL
    pointer = registers.get(state.architecture.sp, 0)
    stack = state.space.stack_mapping(pointer)
    if stack and stack.start - _LARGEST_FRAME < pointer - _STACK_REACH <= address < stack.start:
        return FaultCategory.STACK_OVERFLOW
    return FaultCategory.UNMAPPED if info.code == _SEGV_MAPERR else FaultCategory.PROTECTED
