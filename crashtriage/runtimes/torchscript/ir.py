"""TorchScript's Value, Node, Block and Graph.

The leading members have not moved since torch 1.0. The others are found by invariants, not by version.
"""

from __future__ import annotations

import json
import re
from typing import Callable

from crashtriage.memory.reader import LONGEST_VECTOR, UNREADABLE, Reader, attempt, first_valid, require, slots
from crashtriage.runtimes.torchscript.ivalues import float_text, ivalue_text, list_text
from crashtriage.runtimes.torchscript.sources import Place, Sources
from crashtriage.runtimes.torchscript.types import type_text

NODE, VALUE, _BLOCK = "torch::jit::Node", "torch::jit::Value", "torch::jit::Block"
PROBE = "prim::profile"
_KIND, _INPUTS, _OUTPUTS, _BLOCKS, _GRAPH, _SOURCE_RANGE = 8, 16, 40, 64, 88, 104
_PRODUCER, _UNIQUE, _USES, _NAME = 8, 24, 32, 56
_BLOCK_GRAPH, _BLOCK_RETURN, _BLOCK_PARAMETERS, _BLOCK_OWNER = 8, 16, 24, 32
_SYMBOL_TABLE = "_ZZN3c10L13globalStringsEvE1s"
_ATTRIBUTE_VALUE = 16
_MOST_ITEMS = 32


class Ir:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._sources = Sources(reader)
        self._symbol_names: dict[int, str] = {}
        self._types: dict[int, str] = {}
        self._links_offset = 0

    def symbol(self, number: int) -> str:
        if number not in self._symbol_names:
            self._symbol_names[number] = self._look_up_symbol(number)
        return self._symbol_names[number]

    def _look_up_symbol(self, number: int) -> str:
        reader = self.reader
        table = reader.symbols.address_of(_SYMBOL_TABLE, "libtorch_cpu") or reader.symbols.address_of(
            _SYMBOL_TABLE, "libtorch."
        )
        infos = (table or 0) + 56  # after the map from names to symbols
        string_size = reader.sized_string(reader.word(infos) + 8)[1]
        entries = reader.vector(infos, 8 + 2 * string_size)
        require(number < len(entries))
        name = reader.string(entries[number] + 8)
        require("::" in name)
        return name

    def kind(self, node: int) -> str:
        return self.symbol(self.reader.unpack("I", self.reader.checked(node, NODE) + _KIND)[0])

    def inputs(self, node: int) -> tuple[int, ...]:
        return self.reader.pointers(node + _INPUTS, VALUE)

    def operands(self, node: int) -> list[int]:
        """Its inputs as the user's graph has them, before the executor put in its probes."""
        producers = [self.producer(value) for value in self.inputs(node)]
        probed = [self.inputs(producer) if self.kind(producer).startswith(PROBE) else () for producer in producers]
        return [source[0] if source else value for source, value in zip(probed, self.inputs(node))]

    def outputs(self, node: int) -> tuple[int, ...]:
        return self.reader.pointers(node + _OUTPUTS, VALUE)

    def blocks(self, node: int) -> tuple[int, ...]:
        return self.reader.pointers(node + _BLOCKS, _BLOCK)

    def graph_of(self, node: int) -> int:
        return self.reader.word(node + _GRAPH)

    def producer(self, value: int) -> int:
        node = self.reader.checked(self.reader.word(self.reader.checked(value, VALUE) + _PRODUCER), NODE)
        require(value in self.outputs(node))
        return node

    def users(self, value: int) -> list[int]:
        return [self.reader.checked(self.reader.word(use), NODE) for use in self.reader.vector(value + _USES, 16)[:8]]

    def name(self, value: int) -> str:
        return "%" + (self.reader.string(value + _NAME) or str(self.reader.word(value + _UNIQUE)))

    def type_of(self, value: int) -> str:
        address = self.reader.word(value + _NAME + self.reader.sized_string(value + _NAME)[1])
        if address not in self._types:
            self._types[address] = attempt(lambda: type_text(self.reader, address), UNREADABLE)
        return self._types[address]

    def declaration(self, value: int) -> str:
        return f"{self.name(value)} : {self.type_of(value)}"

    def top_block(self, graph: int) -> int:
        def block_at(slot: int) -> int:
            block = self.reader.checked(self.reader.word(slot), _BLOCK)
            require(self.reader.word(block + _BLOCK_GRAPH) == graph and self.reader.word(block + _BLOCK_OWNER) == 0)
            return block

        return first_valid(block_at, slots(graph, 16, 400))

    def _return(self, block: int) -> int:
        return self.reader.checked(self.reader.word(block + _BLOCK_RETURN), NODE)

    def parameters(self, block: int) -> tuple[int, ...]:
        return self.outputs(self.reader.checked(self.reader.word(block + _BLOCK_PARAMETERS), NODE))

    def results(self, block: int) -> tuple[int, ...]:
        return self.inputs(self._return(block))

    def nodes(self, block: int) -> list[int]:
        """A ring that starts and ends at the return node. Each step is checked against the link back."""
        end = node = self._return(block)
        links = self._links(end)
        nodes: list[int] = []
        while len(nodes) < LONGEST_VECTOR:
            following = self.reader.checked(self.reader.word(node + links), NODE)
            require(self.reader.word(following + links + 8) == node)
            if following == end:
                break
            nodes.append(following)
            node = following
        return [node for node in nodes if node != self.reader.word(block + _BLOCK_PARAMETERS)]

    def _links(self, node: int) -> int:
        def links_at(offset: int) -> int:
            following, previous = (self.reader.checked(link, NODE) for link in self.reader.words(node + offset, 2))
            require(self.reader.word(following + offset + 8) == node == self.reader.word(previous + offset))
            return offset

        self._links_offset = self._links_offset or first_valid(links_at, slots(0, _SOURCE_RANGE, 400))
        return self._links_offset

    def source_range(self, node: int) -> tuple[int, int, int]:
        """Copies of a node share this."""
        start = node + _SOURCE_RANGE
        found = self._sources.range_in(slots(start, 0, 16))
        # Freed memory that the node reuses may still hold an old range, so the optional's flag must be set.
        flag_first = self.reader.word(start) != found[0]
        require(self.reader.engaged(start if flag_first else self._range_end(start)))
        return found

    def _range_end(self, start: int) -> int:
        """The scope and its class follow the flag; the range itself has grown over the releases."""

        def before_scope(slot: int) -> int:
            self.reader.checked(self.reader.word(slot + 8), "torch::jit::Scope")
            return slot

        return first_valid(before_scope, slots(start, 32, 96))

    def place(self, node: int) -> Place:
        place = self._sources.place(*self.source_range(node)[:2])
        require(place.file)
        return place

    def call_chain(self, node: int) -> list[str]:
        return self._sources.call_chain(slots(node, _SOURCE_RANGE, self._links(node)))

    def attributes(self, node: int) -> list[str]:
        texts = []
        for attribute in self.reader.pointers(node + self._links(node) + 16):
            name = self.symbol(self.reader.unpack("I", attribute + 8)[0]).partition("::")[2]
            texts.append(f"{name}={self._attribute_text(attribute)}")
        return texts

    def _attribute_text(self, attribute: int) -> str:
        reader = self.reader
        match = re.match(r"torch::jit::(Scalar|Vector)AttributeValue<([\w:]+)", reader.class_of(attribute))
        if match is None:
            return "<Graph>" if "Graph" in reader.class_of(attribute) else UNREADABLE
        readers: dict[str, Callable[[int], str]] = {
            "long": lambda address: str(reader.signed(address)),
            "double": lambda address: float_text(reader.double(address)),
            "c10::IValue": lambda address: ivalue_text(reader, address, tensor_text="<Tensor>"),
            "c10::Type::SingletonOrSharedTypePtr": lambda address: type_text(reader, reader.word(address)),
        }
        held, value = match[2], attribute + _ATTRIBUTE_VALUE
        if match[1] == "Scalar" and held.endswith("string"):
            return attempt(lambda: json.dumps(reader.string(value)[:200]), UNREADABLE)
        if held not in readers:
            name = held.rpartition("::")[2]
            return f"<{name}s>" if match[1] == "Vector" else f"<{name}>"
        if match[1] == "Scalar":
            return attempt(lambda: readers[held](value), UNREADABLE)
        items = reader.vector(value, 16 if "::" in held else 8)
        return list_text([readers[held](item) for item in items[:_MOST_ITEMS]], len(items))
