"""The released Torch-TensorRT, which converts a graph on a CPU, and its logs."""

import pytest

from crashtriage.model.crash import FAILING_MARK
from tests.runtimes.crash_sets import marked, place, record_crashes
from tests.support import FIXTURES, STACKS, case_of, read

PROGRAM = FIXTURES / "dynamo_faults.py"
DEBUGGER_LOG = """\
11:24:03 - DEBUG - Converting submodule: _run_on_acc_2
 Input shapes: [{'min_shape': (1, 8), 'opt_shape': (4, 8), 'max_shape': (16, 8)}, (8,)]
 graph():
    %image : [num_users=1] = placeholder[target=image]
    %gain : [num_users=1] = placeholder[target=gain]
    %erf : [num_users=1] = call_function[target=torch.ops.aten.erf.default](args = (%image,), kwargs = {})
    %mul : [num_users=1] = call_function[target=torch.ops.aten.mul.Tensor](args = (%erf, %gain), kwargs = {})
    return mul
11:24:03 - DEBUG - Converting node blocks.5/erf (kind: aten.erf.default, args: ('image <Node>',))
11:24:03 - DEBUG - Selecting converter option 0 for converting aten.erf.default
Segmentation fault (core dumped)
"""


@pytest.fixture
def crashes(built):
    return record_crashes(built, "dynamo.jsonl", [STACKS / "new-abi/bin/python", PROGRAM])


@pytest.mark.wheels
@pytest.mark.parametrize(
    ("case", "name", "comment"),
    [("second_erf", "erf_1", "squashes"), ("tanh", "tanh", "gates"), ("exported", "tanh", "gates")],
)
def test_a_converter_of_the_users_own(crashes, case, name, comment):
    crash = crashes[case]
    assert (crash["node"]["name"], *place(crash)) == (name, "1", marked(PROGRAM, comment))
    assert crash["node"]["tensors"][0]["shape"] == [4, 8]
    assert (crash["component"], crash["activity"]["phase"]) == ("torch-tensorrt", "conversion")
    assert crash["cause"]["owner"] == "user" and marked(PROGRAM, "faults") in crash["cause"]["summary"]
    segment = crash["segment"]
    assert segment["shapes"] == {"opt": [[4, 8]]}
    assert {"aten.erf.default", "aten.tanh.default", "aten.relu.default"} <= set(segment["operators"])
    assert crash["node"]["ir"] + FAILING_MARK in segment["ir"]


@pytest.mark.wheels
def test_one_stack_has_an_id_for_each_operator(crashes):
    ids = {case: crash["signature"]["id"] for case, crash in crashes.items()}
    assert ids["tanh"] == ids["exported"] != ids["second_erf"]


@pytest.mark.wheels
@pytest.mark.parametrize("phase", ["export", "lowering", "partitioning"])
def test_the_phases_before_conversion(crashes, phase):
    assert (crashes[phase]["activity"]["phase"], crashes[phase]["segment"]) == (phase, None)


def test_the_debuggers_log():
    (crash,) = read(DEBUGGER_LOG)
    node, segment = crash.node, crash.segment
    assert (node.name, node.module, node.ir) == ("erf", "blocks.5", "%erf = aten.erf.default(%image)")
    assert node.neighbours == ["%image = placeholder[target=image]()", "%mul = aten.mul.Tensor(%erf, %gain)"]
    assert (segment.name, segment.operators) == ("_run_on_acc_2", ["aten.erf.default", "aten.mul.Tensor"])
    assert segment.shapes == {"min": [[1, 8], [8]], "opt": [[4, 8], [8]], "max": [[16, 8], [8]]}


def test_a_node_that_was_converted_is_no_suspect():
    finished = DEBUGGER_LOG.replace(
        "Segmentation", "11:24:04 - INFO - Converted node blocks.5/erf [aten.erf]\nSegmentation"
    )
    (crash,) = read(finished)
    assert crash.node is None and FAILING_MARK not in crash.segment.ir


def test_python_frames_alone_do_not_tell_the_builders_crashes_apart():
    trace = (FIXTURES / "examples/torch_tensorrt/own-converter.txt").read_text().splitlines()
    start = next(index for index, line in enumerate(trace) if "_construct_trt_network_def" in line)
    (building,) = read("\n".join([*trace[:3], *trace[start + 1 :]]))
    verdict = case_of(building).verdict
    assert (verdict.signature.id, verdict.component, verdict.phase) == (None, "tensorrt", "engine build")
    assert case_of(read("\n".join(trace))[0]).verdict.signature.id
