"""Real crashes in Inductor's kernels. They share one cache folder, as compiling is slow."""

import shutil

import pytest

from crashtriage.runtimes.inductor.kernel_names import node_of_kernel
from crashtriage.runtimes.inductor.lowered_graph import nodes_of, read_graph
from crashtriage.runtimes.inductor.wrapper import steps_near
from tests.runtimes.crash_sets import faulty_tensors, marked, place, record_crashes
from tests.support import FIXTURES, PYTHON, case_of, read

PROGRAM = FIXTURES / "inductor_faults.py"


@pytest.fixture
def cache(built):
    return {"TORCHINDUCTOR_CACHE_DIR": str(built("inductor-cache", lambda path: path.mkdir()))}


@pytest.fixture
def crashes(built, cache):
    return record_crashes(built, "inductor.jsonl", [PYTHON, PROGRAM], cache)


@pytest.mark.wheels
def test_the_line_that_uses_the_faulty_tensor(crashes):
    fresh, cached = crashes["fresh_compile"], crashes["cache_hit"]
    assert (fresh["component"], fresh["node"]["runtime"]) == ("torch-inductor", "inductor")
    assert fresh["node"]["kind"] == "add, native_layer_norm, sigmoid"
    assert fresh["blame"]["function"] == fresh["node"]["name"]
    assert place(fresh) == ("blocks.1", marked(PROGRAM, "gates"))
    assert fresh["node"]["other_sources"][0].endswith(marked(PROGRAM, "normalises"))
    assert place(cached) == ("blocks.2.norm", marked(PROGRAM, "normalises"))
    assert len(faulty_tensors(fresh)) == 1 and fresh["cause"]["owner"] == "user"
    assert not any(".py:" in step and "inductor_faults.py:" not in step for step in fresh["next_steps"])


@pytest.mark.wheels
def test_a_kernel_keeps_its_id_on_a_worker_and_others_have_their_own(crashes):
    main, worker = crashes["main_thread"], crashes["worker_thread"]
    assert worker["thread_id"] != worker["process"]["pid"]
    assert place(main) == place(worker) == (None, marked(PROGRAM, "divides"))
    ids = [crashes[case]["signature"]["id"] for case in ("main_thread", "fresh_compile", "wrong_fake")]
    assert len(set(ids)) == 3 and worker["signature"]["id"] == ids[0]


@pytest.mark.wheels
def test_custom_operators(crashes):
    called, wrong = crashes["custom_operator"], crashes["wrong_fake"]
    assert (called["node"]["kind"], *place(called)) == ("faults.read", None, marked(PROGRAM, "calls the operator"))
    assert called["component"] != "torch-inductor"
    assert wrong["cause"]["owner"] == "user" and "faults.beats" in wrong["cause"]["summary"]


@pytest.mark.wheels
def test_after_a_cache_hit_a_line_is_current_or_unknown(built, cache, crashes, tmp_path):
    edited = tmp_path / "edited.py"
    text = PROGRAM.read_text().replace("self.norm(mixed)  # normalises", "self.norm(input=mixed)")
    edited.write_text("\n\n\n" + text)
    shutil.copy(FIXTURES / "each_in_a_child.py", tmp_path)
    again = record_crashes(built, "inductor-edited.jsonl", [PYTHON, edited, "fresh_compile", "cache_hit"], cache)
    assert place(again["fresh_compile"]) == ("blocks.1", marked(edited, "gates"))
    assert place(again["cache_hit"]) == (None, None)
    assert "TORCHINDUCTOR_FORCE_DISABLE_CACHES" in again["cache_hit"]["notes"][0]
    assert again["cache_hit"]["signature"] == crashes["cache_hit"]["signature"]


@pytest.mark.parametrize(
    ("kernel", "operators"),
    [
        ("cpp_fused_add_mul_sigmoid_1", "add, mul, sigmoid"),
        ("cpp_fused__to_copy_constant_pad_nd_div_0", "_to_copy, constant_pad_nd, div"),
        ("triton_per_fused__softmax_add_native_layer_norm_backward_12", "_softmax, add, native_layer_norm_backward"),
        ("triton_poi_fused_3", "kernel"),
    ],
)
def test_the_operators_in_a_name(kernel, operators):
    assert node_of_kernel(kernel).kind == operators


def verdict_of(*frames):
    lines = [f"#{index}  0x00007f0000001{index}00 in {frame}" for index, frame in enumerate(frames)]
    (crash,) = read("\n".join(["Program received signal SIGSEGV, Segmentation fault.", *lines]))
    return case_of(crash).verdict


def test_a_pasted_backtrace_has_an_id_only_if_it_names_the_kernel():
    library = f"/tmp/torchinductor_a/aa/c{'a' * 51}"
    nameless = verdict_of(f"kernel () from {library}.main.so", f"kernel_py () from {library}.main.so")
    assert (nameless.signature.id, nameless.component) == (None, "torch-inductor")
    assert verdict_of("kernel () from /srv/libmine.so", "launch () from /srv/libmine.so").signature.id
    symbols = ("cpp_fused_relu_0", "cpp_fused_relu_4._omp_fn.0", "cpp_fused_tanh_0")
    first, on_worker, other = (verdict_of(f"{name} () from {library}.wrapper.so").signature.id for name in symbols)
    assert first == on_worker != other


GRAPH = """\
        # File: model.py:1 in forward, code: a = x @ v
        mm = torch.ops.aten.mm.default(arg0_1, arg1_1)
        # File: model.py:2 in forward, code: a = a.relu()
        relu = torch.ops.aten.relu.default(mm)
        # File: model.py:3 in forward, code: b = a @ w
        mm_1 = torch.ops.aten.mm.default(relu, arg2_1)
        # File: model.py:4 in forward, code: b = b.relu()
        relu_1 = torch.ops.aten.relu.default(mm_1)
"""


@pytest.mark.parametrize(("weights", "lines"), [(("arg1_1", "arg2_1"), [[2], [4]]), (("arg2_1", "arg1_1"), [[], []])])
def test_calls_that_the_scheduler_swapped_place_no_node(weights, lines):
    wrapper = ["def call(args):"]
    for weight in weights:
        wrapper += [f"    extern_kernels.mm(buf0, {weight}, out=buf1)", "    cpp_fused_relu_0(buf1)"]
    steps = steps_near(wrapper, 2, 10)
    found = [nodes_of(step, steps, read_graph(GRAPH)) for step in steps if step.kernel]
    assert [[node.place.line for node in nodes] for nodes in found] == lines
