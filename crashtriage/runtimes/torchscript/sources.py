"""Where a node came from: the user's file and line, and the calls that were inlined around it."""

from __future__ import annotations

from typing import Any, NamedTuple

from crashtriage.memory.reader import LONGEST_STRING, Reader, attempt, first_valid, require, slots, valid
from crashtriage.runtimes.torchscript.debug_records import LARGEST_PICKLE, SourceText, load_records, original_position

_CALL_STACK = "torch::jit::InlinedCallStack"
_UNPICKLER = "torch::jit::ConcreteSourceRangeUnpickler"
_CORD = 72  # three vectors: the pieces, their running sizes and the strings that own them
_DEEPEST_CHAIN = 64


class Place(NamedTuple):
    file: str | None
    line: int
    column: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Sources:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._sources: dict[int, tuple[SourceText, int]] = {}
        self._records: dict[int, Any] = {}

    def range_in(self, candidates: range) -> tuple[int, int, int]:
        """The source, start and end of the SourceRange that lies at one of these addresses."""

        def range_at(address: int) -> tuple[int, int, int]:
            source, control, start, end = self._reader.words(address, 4)
            require("torch::jit::Source" in self._reader.class_of(control))
            require(start <= end <= len(self._source(source)[0].text))
            return source, start, end

        return first_valid(range_at, candidates)

    def place(self, source: int, position: int) -> Place:
        text, unpickler = self._source(source)
        if unpickler:
            generated = text, position
            text, position = attempt(lambda: original_position(self._unpickled(unpickler), generated[1]), generated)
        line_start = text.text.rfind(b"\n", 0, position) + 1
        line = text.text[line_start : line_start + 400].partition(b"\n")[0].decode(errors="replace")
        return Place(
            text.file, text.first_line + text.text.count(b"\n", 0, position), position - line_start, line.strip()
        )

    def call_chain(self, node_members: range) -> list[str]:
        """From the names and ranges in each entry. Its Function pointer may be freed, which is the bug in question."""
        reader = self._reader
        entry = next(valid(lambda slot: reader.checked(reader.word(slot), _CALL_STACK), node_members), 0)
        calls: list[str] = []
        while entry and len(calls) < _DEEPEST_CHAIN:
            calls.append(self._call(entry))
            entry = self._callee(entry)
        return [call for call in reversed(calls) if call]

    def _callee(self, entry: int) -> int:
        first, second = self._reader.words(self._reader.members_of(entry), 2)
        callee, flag = (first, second) if self._reader.class_of(first) == _CALL_STACK else (second, first)
        return callee if flag & 0xFF == 1 and self._reader.class_of(callee) == _CALL_STACK else 0

    def _call(self, entry: int) -> str:
        name_at = self._reader.members_of(entry) + 24  # after the callee and the Function pointer
        name = attempt(lambda: self._reader.string(name_at), "")
        place = attempt(lambda: self.place(*self.range_in(slots(name_at, 0, 56))[:2]), None)
        return f"{name or 'a function'}, called at {place}" if place and place.file else name

    def _source(self, address: int) -> tuple[SourceText, int]:
        if address not in self._sources:
            self._sources[address] = self._read_source(address)
        return self._sources[address]

    def _read_source(self, address: int) -> tuple[SourceText, int]:
        reader = self._reader
        pieces = [reader.words(item, 2) for item in reader.vector(address, 16)]
        # std::string_view has its length first; c10's own had its pointer first.
        require(sum(map(min, pieces)) <= LONGEST_STRING)
        text = b"".join(reader.read(max(piece), min(piece)) for piece in pieces if min(piece))

        def line_table_at(table: int) -> tuple[int, int]:
            offsets = reader.vector(table)
            require(len(offsets) == text.count(b"\n") + 1 and reader.word(offsets.start) == 0)
            return reader.word(table - 8), table

        first_line, table = first_valid(line_table_at, slots(address, _CORD + 16, _CORD + 64))
        file = attempt(lambda: self._optional_string(address + _CORD), None)
        return SourceText(text, file, first_line), attempt(
            lambda: reader.checked(reader.word(table + 24), _UNPICKLER), 0
        )

    def _optional_string(self, address: int) -> str | None:
        def flag_last(start: int) -> str:
            text, size = self._reader.sized_string(start)
            require(self._reader.engaged(start + size if start == address else address))
            return text.decode(errors="replace")

        # c10::optional, before torch 2.2, had its flag first.
        return first_valid(flag_last, (address, address + 8))

    def _unpickled(self, unpickler: int) -> Any:
        if unpickler not in self._records:
            self._records[unpickler] = None
            data, size = self._reader.word(unpickler + 8), self._reader.word(unpickler + 40)
            require(size <= LARGEST_PICKLE)
            self._records[unpickler] = load_records(self._reader.read(data, size))
        return self._records[unpickler]
