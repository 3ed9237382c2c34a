"""The ptrace requests in use. Python has no binding for them."""

import ctypes
import os

from crashtriage.process.elf import format as elf
from crashtriage.process.elf.architecture import Architecture
from crashtriage.process.elf.process_state import SIGINFO, SignalInfo

EVENT_FORK, EVENT_VFORK, EVENT_EXEC, EVENT_EXIT, EVENT_STOP = 1, 2, 4, 6, 128
WAIT_ALL = 0x40000000
_CONT, _DETACH, _GETEVENTMSG, _GETSIGINFO, _GETREGSET = 7, 17, 0x4201, 0x4202, 0x4204
_POKEUSER, _SEIZE, _INTERRUPT, _LISTEN = 6, 0x4206, 0x4207, 0x4208
_FOLLOW_FORK_VFORK_CLONE_EXEC_EXIT = 0x5E

_ptrace = ctypes.CDLL(None, use_errno=True).ptrace
_ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_ptrace.restype = ctypes.c_long


def _request(request: int, thread: int, address: int = 0, data: int = 0) -> None:
    if _ptrace(request, thread, address, data) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def seize(pid: int, follow: bool = True) -> None:
    _request(_SEIZE, pid, 0, _FOLLOW_FORK_VFORK_CLONE_EXEC_EXIT if follow else 0)


# A thread can be killed at any moment, so these four ignore failure: its exit is reported anyway.
def resume(thread: int, signal_number: int = 0) -> None:
    _ptrace(_CONT, thread, 0, signal_number)


def detach(thread: int) -> None:
    _ptrace(_DETACH, thread, 0, 0)


def stay_stopped(thread: int) -> None:
    _ptrace(_LISTEN, thread, 0, 0)


def interrupt(thread: int) -> bool:
    return bool(_ptrace(_INTERRUPT, thread, 0, 0) == 0)


def event_message(thread: int) -> int:
    message = ctypes.c_ulong()
    _request(_GETEVENTMSG, thread, 0, ctypes.addressof(message))
    return message.value


def signal_info(thread: int) -> SignalInfo:
    buffer = ctypes.create_string_buffer(SIGINFO.size)
    _request(_GETSIGINFO, thread, 0, ctypes.addressof(buffer))
    return SignalInfo(*SIGINFO.unpack(buffer.raw))


def registers(thread: int, architecture: Architecture) -> dict[str, int]:
    values = architecture.unpack_registers(_register_set(thread, elf.NT_PRSTATUS, 8 * len(architecture.registers)))
    if architecture.thread_pointer not in values:
        values[architecture.thread_pointer] = int.from_bytes(_register_set(thread, elf.NT_ARM_TLS, 8), "little")
    return values


def set_register(thread: int, index: int, value: int) -> None:
    """On x86-64 only."""
    _request(_POKEUSER, thread, 8 * index, value)


def _register_set(thread: int, kind: int, size: int) -> bytes:
    buffer = ctypes.create_string_buffer(size)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), size)
    _request(_GETREGSET, thread, kind, ctypes.addressof(vector))
    return buffer.raw


def yama_scope() -> int:
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope") as file:
            return int(file.read())
    except OSError:
        return 0


def refusal_advice(error: str) -> str:
    scope = yama_scope()
    if scope >= 2:
        cure = f"kernel.yama.ptrace_scope is {scope}: ask for `sysctl kernel.yama.ptrace_scope=1`"
        if scope == 3:
            cure += " and a reboot"
    else:
        cure = "in Docker add `--cap-add=SYS_PTRACE --security-opt seccomp=unconfined`, and use no other tracer"
    return f"ptrace was refused ({error}), so only the output was read. For stacks, {cure}."
