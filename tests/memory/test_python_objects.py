"""Real cores of each Python, whose objects differ."""

import argparse
import contextlib
import random
import sys
import types

import pytest

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.python_calls import calls_of
from crashtriage.memory.python_lines import lines_before
from crashtriage.memory.python_objects import Heap
from crashtriage.memory.reader import Reader
from crashtriage.process.capture.python_frames import interpreter_module
from tests.runtimes.torchscript.test_ir import Corrupted, state_of
from tests.support import FIXTURES, STACKS, own_core

PROGRAM = FIXTURES / "python_objects.py"
PYTHONS = {version: STACKS / "pythons" / version for version in ("3.10", "3.11", "3.12", "3.13")}
PYTHONS["3.14t"] = STACKS / "free-threaded/bin/python"


@pytest.fixture(scope="module", params=PYTHONS)
def state(request, built):
    python = PYTHONS[request.param]
    assert python.exists(), "run scripts/test, which finds or installs each Python"
    with built(f"objects-{request.param}.core", lambda path: own_core([python, PROGRAM], path)).open("rb") as file:
        yield state_of(file)


def calls_in(state, thread=0, memory=None):
    heap = Heap(Reader(memory or state.space, state.space), interpreter_module(state).name)
    return calls_of(heap, state.threads[thread].registers[state.architecture.thread_pointer])


def test_each_thread_has_its_own_calls_and_lines(state):
    source = PROGRAM.read_text().splitlines()
    own = [(call.function, source[call.line - 1].strip()) for call in calls_in(state) if call.file == str(PROGRAM)]
    assert [function for function, _ in own] == ["fault", "generator", "start"]
    assert own[0][1].endswith("# the innermost call") and own[1][1].endswith("# the generator") and own[2][1] == "list("
    assert calls_in(state, thread=1)[-1].function == "<module>"


def test_texts_and_numbers(state):
    call = calls_in(state)[1]
    assert [text.text() for text in call["texts"].items(9)] == ["", "ascii", "café", "模型", "a😀", "subclass"]
    assert [number.integer() for number in call["numbers"].items(9)] == [0, 1, -1, 2**30, -(2**63), 10**30]
    assert call["captured"].text() == "in a cell"
    assert call.get("no_such_variable") is None
    with pytest.raises(Unreadable):
        call["numbers"].text()


def test_attributes_wherever_they_are_kept(state):
    call = calls_in(state)[1]
    for name in ("plain", "with_dictionary", "crowded"):
        instance = call[name]
        assert (instance.type_name, instance["name"].text(), instance["count"].integer()) == ("Plain", "plain", 7)
        assert instance.get("nothing") is None and instance.get("deleted") is None
    assert call["with_dictionary"]["extra"].text() == "added"
    assert call["crowded"]["field99"].integer() == 99
    derived = call["derived"]
    assert derived.is_a("Slotted") and derived.get("unset") is None
    assert (derived["name"].text(), derived["other"].text()) == ("slot", "attribute")


def test_dictionaries(state):
    call = calls_in(state)[1]
    items = call["ordered"].table().items(9)
    assert [(key.text(), value.integer()) for key, value in items] == [("first", 1), ("third", 3)]
    assert call["by_object"].table().by_identity(call["plain"]).integer() == -5
    assert call["by_object"].table().by_identity(call["derived"]) is None
    assert call.globals()["__name__"].text() == "__main__"


def test_corrupted_memory_is_only_ever_unreadable(state):
    def read(memory):
        call = next((call for call in calls_in(state, memory=memory) if call.function == "fault"), None)
        if call is None:
            raise Unreadable
        return call.line, call["plain"]["name"].text(), call["numbers"].item(4).integer(), call["ordered"].table()

    intact = Corrupted(state.space, {})
    read(intact)
    chooser, places, survived = random.Random(0), sorted(intact.seen), 0
    for _ in range(150):
        values = (None, 0, 1, 2**64 - 1, 0xA5A5A5A5A5A5A5A5, *chooser.sample(places, 4))
        words = {place: chooser.choice(values) for place in chooser.sample(places, chooser.choice([2, 20]))}
        with contextlib.suppress(Unreadable):
            read(Corrupted(state.space, words))
            survived += 1
    assert 0 < survived < 150


def test_lines_agree_with_pythons_own():
    functions = [value for value in vars(argparse.ArgumentParser).values() if isinstance(value, types.FunctionType)]
    for code in (function.__code__ for function in functions):
        for start, _, line in code.co_lines():
            if line is not None:
                assert code.co_firstlineno + lines_before(code.co_linetable, start // 2, sys.version_info.minor) == line
