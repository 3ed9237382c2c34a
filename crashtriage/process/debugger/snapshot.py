"""The part of a process that unwinding needs: its stacks, and the code addresses in them."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import attempt
from crashtriage.process.elf import format as elf
from crashtriage.process.elf.core_writer import Region, thread_notes, write_core
from crashtriage.process.elf.process_state import ProcessState, ThreadState
from crashtriage.process.elf.unwind_tables import stand_in

FIRST_STACK_LIMIT = 16 << 20
OTHER_STACK_LIMIT = 1 << 20
_RED_ZONE = 128
_OVERFLOW_REACH = 16 << 20  # how far below its stack an overflowing frame may put the stack pointer


class Snapshot:
    def __init__(self, state: ProcessState) -> None:
        self._state = state
        self._stacks: dict[int, bytes] = {}
        self._code_addresses: set[int] = set()
        for index, thread in enumerate(state.threads):
            self.add_stack(thread.registers[state.architecture.sp], OTHER_STACK_LIMIT if index else FIRST_STACK_LIMIT)
            self._collect(thread.registers.values())

    def add_stack(self, stack_pointer: int, limit: int = FIRST_STACK_LIMIT) -> bool:
        """False if it is held already, or cannot be read."""
        if self.words_from(stack_pointer):
            return False
        for mapping in self._state.space.mappings_from(stack_pointer, 3):
            writable = (mapping.flags or 0) & elf.PF_W
            if writable and mapping.start - _OVERFLOW_REACH < stack_pointer < mapping.end:
                start = max(mapping.start, stack_pointer - _RED_ZONE) & ~7
                return start not in self._stacks and self._copy(start, min(mapping.end - start, limit) & ~7)
        return False

    def _copy(self, start: int, size: int) -> bool:
        # A truncated core may hold only the inner part of a stack.
        while size >= 8:
            try:
                self._stacks[start] = self._state.space.read(start, size)
            except Unreadable:
                size = size // 2 & ~7
            else:
                self._collect(set(memoryview(self._stacks[start]).cast("Q")))
                return True
        return False

    def _collect(self, words: Iterable[int]) -> None:
        mask, is_code = self._state.architecture.address_mask, self._state.space.is_code
        self._code_addresses.update(word & mask for word in words if word > elf.PAGE and is_code(word & mask))

    def words_from(self, address: int) -> memoryview:
        for start, data in self._stacks.items():
            if start <= address < start + len(data):
                return memoryview(data)[(address - start) & ~7 :].cast("Q")
        return memoryview(b"")

    def write(self, threads: list[ThreadState], core: Path, executable: Path) -> None:
        space, architecture = self._state.space, self._state.architecture
        contents = dict(self._stacks)
        for address in self._code_addresses if architecture.gdb_reads_code else ():
            # Two instructions, by which it also knows the signal trampoline.
            contents[address] = attempt(partial(space.read, address, 8), bytes(8))
        regions = [Region(start, start + len(data), len(data), [(start, data)]) for start, data in contents.items()]
        with core.open("wb") as file:
            write_core(file, architecture, thread_notes(architecture, threads), regions)
        executable.write_bytes(stand_in(architecture, space, self._code_addresses))
