"""The part of a process that unwinding needs: its stacks, and the code addresses in them."""

import io
from bisect import bisect_right, insort
from collections.abc import Hashable, Iterable
from functools import cache, partial

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import attempt
from crashtriage.process.elf.core_writer import Region, thread_notes, write_core
from crashtriage.process.elf.process_state import ProcessState, ThreadState
from crashtriage.process.elf.stand_in import stand_in

FIRST_STACK_LIMIT = 16 << 20
OTHER_STACK_LIMIT = 1 << 20
# Enough for most threads. A handler's stack often lies in the heap, and all that follows it is of no use.
_INNER_PART = 128 << 10
RED_ZONE = 128
_OVERFLOW_REACH = 16 << 20  # how far below its stack an overflowing frame may put the stack pointer
_WORD = 8
_NO_WORDS = memoryview(b"")


class Snapshot:
    """Return addresses in it are plain. Under pointer authentication they were signed, which would stop gdb."""

    def __init__(self, state: ProcessState) -> None:
        self._state = state
        self._stacks: dict[int, memoryview] = {}  # as words
        self._starts: list[int] = []
        self._code_addresses: set[int] = set()
        self._is_code = cache(state.space.is_code)
        highest = max((mapping.end for mapping in state.space.mappings), default=0)
        self._address_mask = state.architecture.address_mask(highest)
        self._cut: dict[int, range] = {}  # by thread: all of the stack whose inner part was copied last
        for index, thread in enumerate(state.threads):
            self.add_stack(index, thread.registers[state.architecture.sp])
            self._collect(thread.registers.values())

    def add_stack(self, thread: int, stack_pointer: int) -> bool:
        """Copy a stack's inner part. False if it is held already, or cannot be read."""
        mapping = self._state.space.stack_mapping(stack_pointer)
        if mapping is None or stack_pointer <= mapping.start - _OVERFLOW_REACH:
            return False
        start = _whole_words(max(mapping.start, stack_pointer - RED_ZONE))
        if start in self._stacks or self._holds_to_the_end(stack_pointer, mapping.end):
            return False
        size = _whole_words(min(mapping.end - start, OTHER_STACK_LIMIT if thread else FIRST_STACK_LIMIT))
        self._cut.pop(thread, None)
        if size > _INNER_PART:
            self._cut[thread] = range(start, start + size)
        return self._copy(start, min(size, _INNER_PART))

    def _holds_to_the_end(self, address: int, end: int) -> bool:
        return len(self.words_from(address)) * _WORD >= end - address

    def deepen(self, thread: int) -> bool:
        """Copy the rest of a thread's stack. False if there is no more."""
        whole = self._cut.pop(thread, None)
        return whole is not None and self._copy(whole.start, len(whole))

    def _copy(self, start: int, size: int) -> bool:
        words = memoryview(bytearray(self._read_what_is_there(start, size))).cast("Q")
        if not words:
            return False
        if signed := self._collect(words):
            for index, word in enumerate(words):
                words[index] = signed.get(word, word)
        if start not in self._stacks:
            insort(self._starts, start)
        self._stacks[start] = words
        return True

    def _read_what_is_there(self, start: int, size: int) -> bytes:
        """A truncated core may hold only the inner part of a stack."""
        while size:
            try:
                return self._state.space.read(start, size)
            except Unreadable:
                size = _whole_words(size // 2)
        return b""

    def _collect(self, words: Iterable[int]) -> dict[int, int]:
        """Note the code addresses among the words, and give the plain form of each signed one."""
        mask, is_code = self._address_mask, self._is_code
        code = [word for word in set(words) if is_code(word & mask)]
        self._code_addresses.update(word & mask for word in code)
        return {word: word & mask for word in code if word > mask}

    def words_from(self, address: int) -> memoryview:
        index = bisect_right(self._starts, address) - 1
        # A handler that ran on the same stack leaves two copies that overlap.
        nearest = self._starts[max(index - 1, 0) : index + 1]
        return max((self._stacks[start][(address - start) // _WORD :] for start in nearest), key=len, default=_NO_WORDS)

    def shape(self, thread: ThreadState) -> Hashable:
        """Equal for threads that must unwind alike, as the idle ones of a pool do."""
        architecture, code = self._state.architecture, self._code_addresses
        stack_pointer = thread.registers[architecture.sp]
        words = self.words_from(stack_pointer)
        if not words:
            return thread.id
        to_frame = thread.registers.get(architecture.frame_pointer, 0) - stack_pointer
        in_stack = [(index, word) for index, word in enumerate(words) if word in code]
        in_registers = [(name, word) for name, word in self.plain(thread).registers.items() if word in code]
        frame = to_frame if 0 <= to_frame < len(words) * _WORD else None
        return thread.registers[architecture.pc], frame, tuple(in_registers), tuple(in_stack)

    def plain(self, thread: ThreadState) -> ThreadState:
        signed = self._collect(thread.registers.values())
        return ThreadState(thread.id, {name: signed.get(word, word) for name, word in thread.registers.items()})

    def memory(self, address: int, size: int) -> bytes:
        """Up to `size` bytes of a stack, or of code."""
        if words := self.words_from(address):
            return words.cast("B")[address % _WORD :][:size].tobytes()
        return attempt(partial(self._state.space.read, address, size), b"") if self._is_code(address) else b""

    def core(self, threads: list[ThreadState]) -> bytes:
        space, architecture = self._state.space, self._state.architecture
        notes = thread_notes(architecture, map(self.plain, threads))
        contents = {start: words.tobytes() for start, words in self._stacks.items()}
        if architecture.gdb_reads_code:
            # Two instructions, by which it also knows the signal trampoline.
            for address in self._code_addresses:
                contents[address] = attempt(partial(space.read, address, 8), bytes(8))
        regions = [Region(start, start + len(data), len(data), [(start, data)]) for start, data in contents.items()]
        file = io.BytesIO()
        write_core(file, architecture, notes, regions)
        return file.getvalue()

    def executable(self) -> bytes:
        return stand_in(self._state.architecture, self._state.space, self._code_addresses)


def _whole_words(size: int) -> int:
    return size - size % _WORD
