"""An aarch64 program with pointer authentication, and its core, both made by hand for a gdb that reads them."""

import struct

import pytest

from crashtriage.process.elf import format as elf
from crashtriage.process.elf.address_space import AddressSpace, Mapping
from crashtriage.process.elf.architecture import AARCH64
from crashtriage.process.elf.core_writer import Region, process_notes, write_core
from crashtriage.process.elf.process_state import ProcessState, SignalInfo, ThreadState
from tests.support import analysed, compile_native, functions

BASE, CODE, FUNCTION_SIZE = 0x400000, 0x401000, 16
MACHINE_AT = 18
# Written as numbers, so that this machine's assembler takes it.
FUNCTION = """
.globl {name}; .type {name}, %function; {name}:
.cfi_startproc simple; .cfi_return_column 30; .cfi_def_cfa 31, 0
.long 0xd503233f  /* paciasp */
.cfi_escape 0x2d  /* the return address is signed from here on */
.long 0xa9bf7bfd  /* stp x29, x30, [sp, -16]! */
.cfi_def_cfa_offset 16; .cfi_offset 29, -16; .cfi_offset 30, -8
.long 0x97fffffa  /* bl */
.long 0xd503201f  /* nop */
.cfi_endproc; .size {name}, 16
"""


def aarch64_program(folder):
    source = folder / "program.s"
    source.write_text("".join(FUNCTION.format(name=name) for name in ("inner", "outer", "main")))
    flags = ["-nostdlib", "-static", f"-Wl,-e,main,--build-id,-z,separate-code,-Ttext={CODE:#x}"]
    program = compile_native(source, folder / "program", *flags)
    data = bytearray(program.read_bytes())
    struct.pack_into("<H", data, MACHINE_AT, AARCH64.elf_machine)
    program.write_bytes(data)
    return program


@pytest.mark.parametrize("address_bits", [39, 48])
def test_signed_return_addresses(address_bits, tmp_path):
    program, stack = aarch64_program(tmp_path), (1 << address_bits) - (1 << 20)
    signature = 0x35 << address_bits
    in_inner, in_outer, in_main = (CODE + FUNCTION_SIZE * index + 12 for index in range(3))
    frames = struct.pack("<4Q", stack + 16, signature | in_outer, stack + 32, signature | in_main)
    flags = [elf.PF_R, elf.PF_R | elf.PF_X, elf.PF_R]
    starts = range(BASE, BASE + 3 * elf.PAGE, elf.PAGE)
    mappings = [
        Mapping(start, start + elf.PAGE, flag, start - BASE, str(program))
        for start, flag in zip(starts, flags, strict=True)
    ]
    regions = [
        Region(BASE, CODE, elf.PAGE, [(BASE, program.read_bytes()[: elf.PAGE])], elf.PF_R),
        *(Region(mapping.start, mapping.end, 0, [], mapping.flags) for mapping in mappings[1:]),
        Region(stack, stack + elf.PAGE, elf.PAGE, [(stack, frames)]),
    ]
    thread = ThreadState(7, {"pc": in_inner, "sp": stack, "x29": stack})
    state = ProcessState(AARCH64, 7, "program", [thread], SignalInfo(11, 1), AddressSpace(None, mappings, []), b"")
    with open(tmp_path / "core", "wb") as file:
        write_core(file, AARCH64, process_notes(state), regions)
    assert functions(analysed(tmp_path / "core", env={"CRASHTRIAGE_GDB": "gdb-multiarch"})) == [
        "inner",
        "outer",
        "main",
    ]
