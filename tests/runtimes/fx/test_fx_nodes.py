"""Real crashes in FX graphs, on the oldest and the newest torch."""

import msgspec
import pytest

from crashtriage.memory.python_calls import calls_of
from crashtriage.memory.python_objects import Heap
from crashtriage.memory.reader import Reader
from crashtriage.model.crash import Crash
from crashtriage.process.capture.python_frames import interpreter_module
from crashtriage.runtimes.fx.origins import model_places, module_path
from crashtriage.runtimes.fx.running import running_node
from crashtriage.signature.stackless import user_frame
from tests.gdb_scripts.test_printers import debug
from tests.runtimes.crash_sets import faulty_tensors, marked, place, record_crashes
from tests.runtimes.torchscript.test_ir import state_of
from tests.support import FIXTURES, PYTHON, analysed, crashtriage, own_core

PROGRAM = FIXTURES / "fx_faults.py"


@pytest.fixture
def crashes(built, stack):
    return record_crashes(built, f"fx-{stack.name}.jsonl", [stack / "bin/python", PROGRAM])


def core_of(built, case):
    return built(f"fx-{case}.core", lambda path: own_core([PYTHON, "-B", PROGRAM, case], path))


@pytest.mark.wheels
@pytest.mark.parametrize("case", ["interpreter", "generated", "python_thread", "dynamo_graph"])
def test_the_node_its_module_line_and_tensor(crashes, case):
    crash = crashes[case]
    node = crash["node"]
    assert (node["runtime"], node["name"]) == ("fx", "mul_1")
    assert node["kind"] == ("operator.mul" if case == "dynamo_graph" else "aten.mul.Tensor")
    assert place(crash) == ("blocks.1", marked(PROGRAM, "scales"))
    assert node["call_chain"][0].endswith(marked(PROGRAM, "calls the block"))
    assert len(faulty_tensors(crash)) == 1 and "gain" in faulty_tensors(crash)[0]
    assert "add" in node["neighbours"][-1] and node["neighbours"][-1].endswith(", %mul_1)")
    assert crash["cause"]["owner"] == "user"


@pytest.mark.wheels
def test_traced_graphs_which_record_no_lines(crashes):
    called, own = crashes["called_module"], crashes["own_interpreter"]
    assert (called["node"]["kind"], *place(called)) == ("Linear", "blocks.1.project", None)
    assert faulty_tensors(called) == ["blocks.1.project.bias"]
    assert (own["node"]["name"], own["node"]["kind"], *place(own)) == ("relu_2", "torch.relu", "blocks.2", None)


@pytest.mark.wheels
def test_a_worker_takes_the_node_only_of_a_thread_that_it_works_for(crashes):
    worker = crashes["worker_thread"]
    assert worker["thread_id"] != worker["process"]["pid"] and worker["node"]["kind"] == "torch.div"
    assert user_frame(msgspec.convert(worker, Crash)).function == "serve"
    assert crashes["unrelated_thread"]["node"] is None
    assert crashes["after_the_graph"]["node"] is None


@pytest.mark.wheels
def test_a_core_gives_the_same_to_reports_and_to_gdb(built):
    core = core_of(built, "generated")
    assert place(analysed(core)) == ("blocks.1", marked(PROGRAM, "scales"))
    view = crashtriage("show").stdout
    assert "mul_1, aten.mul.Tensor, in module blocks.1" in view and "Called from  fx_faults.py:" in view
    assert "%add_1 = aten.add.Tensor(" in crashtriage("report").stdout
    shown = debug(core, "ct-fx-node")
    assert "\n%mul_1 = aten.mul.Tensor(%relu_1, %blocks_1_gain)\n" in shown and "in module blocks.1" in shown


class Counted:
    def __init__(self, space):
        self.space, self.reads = space, 0

    def read(self, address, size):
        self.reads += 1
        return self.space.read(address, size)


@pytest.mark.wheels
def test_a_graph_of_50000_nodes_is_not_walked(built):
    with core_of(built, "large_graph").open("rb") as file:
        state = state_of(file)
        memory = Counted(state.space)
        heap = Heap(Reader(memory, state.space), interpreter_module(state).name)
        node = running_node(calls_of(heap, state.threads[0].registers[state.architecture.thread_pointer])).node
    assert node.ir == "%mul = torch.mul(%neg_30999, %gain)"
    assert [tensor.name for tensor in node.tensors] == ["%neg_30999", "%gain"]
    assert memory.reads < 5000


@pytest.mark.parametrize(
    ("written", "path"),
    [
        ("blocks.2", "blocks.2"),
        ("L['self'].blocks[2].norm", "blocks.2.norm"),
        ("L['self']._modules['blocks']._modules['2']", "blocks.2"),
        ("getattr(L['self'].blocks, '2').norm", "blocks.2.norm"),
        ("L['self']", None),
        ("", None),
    ],
)
def test_a_modules_path(written, path):
    assert module_path(written) == path


def test_the_models_line_is_the_last_one_outside_pytorch():
    trace = """  File "/srv/site-packages/torchvision/models/resnet.py", line 92, in forward
    out = self.conv1(x)
          ^^^^^^^^^^^^^
  File "<string>", line 3, in forward
  File "/srv/site-packages/torch/nn/modules/conv.py", line 548, in forward
    return self._conv_forward(input, self.weight, self.bias)
"""
    assert [(found.line, found.text) for found in model_places(trace)] == [(3, None), (92, "out = self.conv1(x)")]
