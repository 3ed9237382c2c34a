"""All that depends on the processor. gdb's Python 3.8 imports this too."""

from __future__ import annotations

import os
import re
import struct
from dataclasses import dataclass

from crashtriage.common.errors import UserError

_FEWEST_ADDRESS_BITS = 39


@dataclass(frozen=True)
class Architecture:
    name: str
    elf_machine: int
    registers: tuple[str, ...]  # by gdb's names, in the order of the kernel's user_regs_struct
    gdb_name: str
    remote_registers: tuple[str, ...]  # in the order of gdb's remote protocol
    pc: str
    sp: str
    frame_pointer: str
    callee_saved: tuple[str, ...]
    thread_pointer: str
    dtv_offset: int  # from the thread pointer to glibc's table of thread-local blocks
    signal_frame_sp_offset: int  # from the signal trampoline's stack pointer to the interrupted code's,
    signal_frame_fault_offset: int  # to the fault address,
    signal_frame_trap_offset: int | None  # and to the trap number, where only a page fault sets that address
    signs_addresses: bool  # pointer authentication puts a signature in a return address's unused top bits
    gdb_reads_code: bool  # it takes a frame whose instruction is unreadable for a stub, and ignores its unwind rules
    call: re.Pattern[bytes]  # matches 8 bytes of code that end in a call

    def address_mask(self, highest_address: int) -> int:
        """Clears a signature. The stack lies at the top of the address space, so it shows how many bits are in use."""
        bits = max((highest_address - 1).bit_length(), _FEWEST_ADDRESS_BITS) if self.signs_addresses else 64
        return (1 << bits) - 1

    def unpack_registers(self, data: bytes, offset: int = 0) -> dict[str, int]:
        return dict(zip(self.registers, struct.unpack_from(f"<{len(self.registers)}Q", data, offset)))

    def pack_registers(self, values: dict[str, int]) -> bytes:
        return struct.pack(f"<{len(self.registers)}Q", *(values.get(name, 0) for name in self.registers))


X86_64 = Architecture(
    name="x86_64",
    elf_machine=62,
    registers=(
        *("r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx", "rsi", "rdi"),
        *("orig_rax", "rip", "cs", "eflags", "rsp", "ss", "fs_base", "gs_base", "ds", "es", "fs", "gs"),
    ),
    gdb_name="i386:x86-64",
    remote_registers=("rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16)), "rip"),
    pc="rip",
    sp="rsp",
    frame_pointer="rbp",
    callee_saved=("rbx", "rbp", "r12", "r13", "r14", "r15"),
    thread_pointer="fs_base",
    dtv_offset=8,
    signal_frame_sp_offset=160,
    signal_frame_fault_offset=216,
    signal_frame_trap_offset=200,
    signs_addresses=False,
    gdb_reads_code=False,
    # e8 and an offset; or ff, and an operand in a register or in memory.
    call=re.compile(
        rb"(?:\xe8.{4}|\xff(?:[\x10-\x13\x16\x17\xd0-\xd7]|[\x14\x50-\x57].|\x54..|[\x15\x90-\x97].{4}|\x94.{5}))\Z",
        re.DOTALL,
    ),
)

AARCH64 = Architecture(
    name="aarch64",
    elf_machine=183,
    registers=(*(f"x{number}" for number in range(31)), "sp", "pc", "cpsr"),
    gdb_name="aarch64",
    remote_registers=(*(f"x{number}" for number in range(31)), "sp", "pc"),
    pc="pc",
    sp="sp",
    frame_pointer="x29",
    callee_saved=tuple(f"x{number}" for number in range(19, 30)),
    thread_pointer="tpidr",
    dtv_offset=0,
    signal_frame_sp_offset=560,
    signal_frame_fault_offset=304,
    signal_frame_trap_offset=None,
    signs_addresses=True,
    gdb_reads_code=True,
    call=re.compile(rb"(?:[\x94-\x97]|\x3f[\xd6\xd7])\Z"),  # bl, blr, or blr with authentication
)


def host_architecture() -> Architecture:
    machine = os.uname().machine
    for architecture in (X86_64, AARCH64):
        if architecture.name == machine:
            return architecture
    raise UserError(f"this machine is {machine}, and only x86_64 and aarch64 can be traced. Use `run --no-trace`.")
