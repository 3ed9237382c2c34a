"""torch itself is the oracle."""

import json
import random
import re

import pytest

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import Reader
from crashtriage.model.crash import FAILING_MARK
from crashtriage.process.debugger.stacks import StackCapture
from crashtriage.process.debugger.unwinder import Unwinder
from crashtriage.process.elf.core_reader import CoreFile
from crashtriage.runtimes.torchscript.findings import examine
from crashtriage.runtimes.torchscript.ir import Ir
from crashtriage.runtimes.torchscript.printing import cut_around_failure, graph_lines
from tests.support import FIXTURES, PYTHON, own_core


def state_of(file):
    return CoreFile(file).process_state(lambda path: [(path, False)])


def check_graphs(python, tmp_path):
    core = own_core([python, FIXTURES / "oracle_models.py", tmp_path / "views.json"], tmp_path / "core")
    views = json.loads((tmp_path / "views.json").read_text())
    assert max(text.count("\n") for _, text in views) > 4000
    with core.open("rb") as file:
        space = state_of(file).space
        for address, text in views:
            without_contents = re.sub(r"value=[^=\n]*Type\{\d+\} \]", "value=<Tensor>", text)
            assert "\n".join(graph_lines(Ir(Reader(space, space)), address)) == without_contents.rstrip()


def test_graphs_agree_with_torch(tmp_path):
    check_graphs(PYTHON, tmp_path)


def test_graphs_agree_on_both_abis(stack, tmp_path):
    check_graphs(stack / "bin/python", tmp_path)


def test_long_graphs_are_cut_around_the_failure():
    lines = ["graph():", *(f"node {index}" + FAILING_MARK * (index == 500) for index in range(1000)), "return"]
    cut = cut_around_failure(lines, 30)
    assert (len(cut), cut[0], cut[1], cut[-1]) == (34, "graph():", "  ... 480 lines left out", "return")
    assert f"node 500{FAILING_MARK}" in cut


class Corrupted:
    """Some words read as garbage, as nothing, or as other pointers, which makes cycles."""

    def __init__(self, space, words):
        self.space, self.words, self.seen = space, words, set()

    def read(self, address, size):
        data = bytearray(self.space.read(address, size))
        self.seen.update(range(address & ~7, address + min(size, 64), 8))
        for place, value in self.words.items():
            if address <= place <= address + size - 8:
                if value is None:
                    raise Unreadable
                data[place - address : place - address + 8] = value.to_bytes(8, "little")
        return bytes(data)


class Remembered:
    def __init__(self, frame):
        self.function, self._registers = frame.function, frame.register_values()
        self._range = frame.stack_range() if frame.function != "main" else (0, 0)

    def stack_range(self):
        return self._range

    def register_values(self):
        return self._registers


@pytest.mark.parametrize("seed", range(2))
def test_corrupted_memory_is_survived(segment_core, seed):
    with segment_core.open("rb") as file:
        state, unwinder = state_of(file), Unwinder()
        with unwinder.session():
            frames = [Remembered(frame) for frame in StackCapture(state, unwinder).run().threads[0]]
        unwinder.close()

        def decode(memory):
            return examine(Reader(memory, state.space), frames)

        intact = Corrupted(state.space, {})
        assert decode(intact).node.kind == "aten::add"
        chooser, places, outcomes = random.Random(seed), sorted(intact.seen), set()
        for _ in range(150):
            values = (None, 0, 1, 2**64 - 1, 0xA5A5A5A5A5A5A5A5, chooser.getrandbits(20), *chooser.sample(places, 4))
            found = decode(
                Corrupted(
                    state.space,
                    {place: chooser.choice(values) for place in chooser.sample(places, chooser.choice([5, 40, 200]))},
                )
            )
            outcomes.add(found.node is None)
            assert found.node is not None or "TorchScript node" in found.unreadable
        assert outcomes == {True, False}
