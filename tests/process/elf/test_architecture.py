import struct

from crashtriage.process.debugger.snapshot import Snapshot
from crashtriage.process.elf import format as elf
from crashtriage.process.elf.architecture import AARCH64, X86_64
from crashtriage.process.elf.core_reader import CoreFile
from crashtriage.process.elf.core_writer import Region, thread_notes, write_core
from crashtriage.process.elf.process_state import ThreadState


def test_status_notes_have_the_kernels_sizes():
    sizes = [
        struct.unpack_from("<I", thread_notes(architecture, [ThreadState(1, {})]), 4)[0]
        for architecture in (X86_64, AARCH64)
    ]
    assert sizes == [336, 392]


def test_an_aarch64_core_is_read_on_any_machine(tmp_path):
    registers = {name: number for number, name in enumerate(AARCH64.registers)} | {"tpidr": 0x7000}
    with open(tmp_path / "core", "w+b") as file:
        stack = Region(0x10000, 0x10000 + elf.PAGE, elf.PAGE, [(0x10008, b"word")])
        write_core(file, AARCH64, thread_notes(AARCH64, [ThreadState(9, registers)], 11), [stack])
        file.flush()
        state = CoreFile(file).process_state(lambda _: ())
        assert (state.architecture, state.signal.number, state.threads[0].registers) == (AARCH64, 11, registers)
        assert state.space.read(0x10007, 5) == b"\0word"


def test_an_aarch64_snapshot_has_the_instructions_that_gdb_looks_at(tmp_path):
    code = Region(0x400000, 0x401000, elf.PAGE, [(0x400010, b"two ops.")], elf.PF_R | elf.PF_X)
    with open(tmp_path / "core", "w+b") as file:
        write_core(file, AARCH64, thread_notes(AARCH64, [ThreadState(9, {"pc": 0x400010})], 11), [code])
        file.flush()
        state = CoreFile(file).process_state(lambda _: ())
        (tmp_path / "snapshot").write_bytes(Snapshot(state).core(state.threads))
    with open(tmp_path / "snapshot", "rb") as file:
        assert CoreFile(file).read(0x400010, 8) == b"two ops."
