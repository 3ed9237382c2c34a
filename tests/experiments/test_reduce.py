"""Against fixtures/stand_in_compiler.c, which really segfaults and has a second bug to drift to."""

import os
import re
import signal
import subprocess
import time

import onnx
import pytest

from crashtriage.experiments.reduce.onnx_format.graphs import all_graphs
from crashtriage.experiments.reduce.session import Request, Stop, reduce_model
from fixtures.onnx_models import PATTERN, chain, with_branch
from tests.experiments.reducing import script_in
from tests.support import CRASHTRIAGE, FIXTURES, PYTHON, caught, crashtriage, json_lines

_PARSE = """import sys, tensorrt_rtx as trt
logger = trt.Logger(); builder = trt.Builder(logger); network = builder.create_network(0)
sys.exit(not trt.OnnxParser(network, logger).parse_from_file(sys.argv[1]))"""


def outcome(result, tmp_path):
    assert result.returncode == 0, result.stderr
    path = tmp_path / "out/small.onnx"
    onnx.checker.check_model(path, full_check=True)
    subprocess.run([PYTHON, "-c", _PARSE, path], check=True)
    operators = [node.op_type for graph in all_graphs(onnx.load(path).graph) for node in graph.node]
    return operators, int(re.findall(r"after (\d+) search trial", result.stderr)[-1])


@pytest.mark.parametrize(("start", "seed"), [(300, 0), (1, 1), (497, 2)])
def test_500_nodes_come_down_to_the_pattern(reduce, tmp_path, start, seed):
    result = reduce(chain(500, range(start, start + 3), seed))
    operators, trials = outcome(result, tmp_path)
    assert (operators, trials <= 17) == (PATTERN, True)
    assert "fuse_pointwise" in result.stdout and "= Softplus(" in result.stdout and "out/small.onnx" in result.stdout
    assert json_lines("list", "--json") == []


def test_a_pattern_that_is_spread_out(reduce, compiler, tmp_path):
    operators, trials = outcome(reduce(chain(500, (40, 222, 460)), compiler, "{}", "--far"), tmp_path)
    assert (operators, trials < 60) == (PATTERN, True)


def test_the_log_shows_the_way(reduce, compiler, tmp_path):
    operators, trials = outcome(reduce(chain(), compiler, "{}", "--verbose"), tmp_path)
    assert (operators, trials <= 5) == (PATTERN, True)


def test_trials_run_side_by_side(reduce, compiler, tmp_path):
    # Each run goes on only once a second has started.
    meet = f'echo >>started; until [ $(wc -l <started) -ge 2 ]; do sleep 0.05; done; exec {compiler} "$0"'
    result = reduce(chain(40, (20, 21, 22)), "sh", "-c", meet, "{}", options=["--jobs", "2", "--timeout", "120"])
    assert outcome(result, tmp_path)[0] == PATTERN


def test_the_library_stops_at_its_deadline_with_the_best_so_far(compiler, tmp_path):
    onnx.save(chain(500, (100, 101, 102)), tmp_path / "model.onnx")
    request = Request(tmp_path / "model.onnx", tmp_path / "small.onnx", [str(compiler), "{}"])

    def run_out_of_time(line):
        if "nodes: the same crash" in line:
            request.deadline = time.monotonic()

    reduced = reduce_model(request, run_out_of_time)
    assert (reduced.stopped, reduced.confirmed, reduced.original_size) == (Stop.DEADLINE, False, 500)
    assert [node.name for node in onnx.load(request.output).graph.node] == [each.name for each in reduced.operators]
    assert "Erf" in [each.kind for each in reduced.operators] and len(reduced.operators) < 250


@pytest.mark.wheels
def test_a_real_crash_of_the_tensorrt_builder(tmp_path):
    subprocess.run([PYTHON, FIXTURES / "reduce_onnx.py", "save", "anchors.onnx"], cwd=tmp_path, check=True)
    command = [PYTHON, FIXTURES / "reduce_onnx.py", "build", "{}"]
    result = crashtriage("reduce", "anchors.onnx", "-o", "small.onnx", "--", *command, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert [node.name for node in onnx.load(tmp_path / "small.onnx").graph.node] == ["/level3/Div"]
    assert "needs the real values of /level3/grid. " in result.stderr
    assert "needs the real values of `/level3/grid`. " in result.stdout
    script = script_in(result.stdout)
    assert "import tensorrt_rtx" in script and "reduce_onnx.py" not in script and "640" not in script
    assert (
        subprocess.run([PYTHON, "-c", script], env={**os.environ, "TMPDIR": str(tmp_path)}).returncode == -signal.SIGFPE
    )


@pytest.mark.wheels
def test_a_command_that_names_the_inputs_and_outputs(tmp_path):
    subprocess.run([PYTHON, FIXTURES / "reduce_onnx.py", "save", "counters.onnx"], cwd=tmp_path, check=True)
    command = [PYTHON, FIXTURES / "reduce_onnx.py", "run", "{}"]
    result = crashtriage("reduce", "counters.onnx", "-o", "small.onnx", "--", *command, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert [node.name for node in onnx.load(tmp_path / "small.onnx").graph.node] == ["/stage3/Div"]


def test_subgraphs(reduce, tmp_path):
    operators, _ = outcome(reduce(with_branch()), tmp_path)
    assert operators[0] == "If" and set(PATTERN) <= set(operators) and len(operators) <= 6


def test_external_data_and_random_weights(reduce, tmp_path):
    result = reduce(chain(40, (20, 21, 22)), save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert outcome(result, tmp_path)[0] == PATTERN
    assert (tmp_path / "out/small.onnx.data").stat().st_size == 1024
    real, random = (
        onnx.numpy_helper.to_array(onnx.load(tmp_path / "out" / name).graph.initializer[0])
        for name in ("small.onnx", "small.random.onnx")
    )
    assert real[0] == 1256.5 and random.max() <= 1
    assert "1256" not in result.stdout


def test_hanging_trials_time_out(reduce, compiler, tmp_path):
    result = reduce(chain(8, (3, 4, 5)), "sh", "-c", f'{compiler} "$0" && sleep 600', "{}", options=["--timeout", "1"])
    assert outcome(result, tmp_path)[0] == PATTERN


def test_refusals(reduce, compiler, tmp_path):
    flaky = f'rmdir turn 2>/dev/null || {{ mkdir turn; {compiler} "$0"; }}'
    for result, message in (
        (reduce(chain(5, ())), "does not crash"),
        (reduce(chain(5, (1, 2, 3)), "sh", "-c", flaky, "{}"), "only sometimes: 2 of 3 runs"),
        (reduce(chain(5, ()), "true"), "no {}"),
        (reduce(chain(5, ()), "./nothing", "{}"), "cannot run ./nothing"),
        (crashtriage("reduce", __file__, "-o", tmp_path / "x", "--", "true", "{}"), "no usable ONNX model"),
        (crashtriage("reduce", "model.onnx", "-o", "model.onnx", "--", "true", "{}", cwd=tmp_path), "is the input"),
    ):
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_leaves_the_smallest_so_far(compiler, tmp_path, jobs):
    onnx.save(chain(500, (100, 101, 102)), tmp_path / "model.onnx")
    command = [*CRASHTRIAGE, "reduce", "model.onnx", "-o", "small.onnx", "--jobs", jobs, "--", compiler, "{}"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        for line in process.stderr:
            if "nodes: the same crash" in line:
                os.killpg(process.pid, signal.SIGINT)
                break
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert 3 <= len(onnx.load(tmp_path / "small.onnx").graph.node) <= 250
    assert caught(compiler, tmp_path / "small.onnx")["blame"]["function"] == "fuse_pointwise"


def test_check(faults, tmp_path):
    crash = caught(faults, "write_null")
    statuses = [
        crashtriage("check", crash["signature"]["id"], "--", faults, mode).returncode
        for mode in ("write_null", "fine", "divide")
    ]
    assert statuses == [1, 0, 125]
    assert crashtriage("check", crash["id"][:6], "--", "false").returncode == 125
    assert crashtriage("check", "unknown", "--", "true").returncode == 128
    flaky = f"rmdir turn 2>/dev/null || {{ mkdir turn; {faults} write_null; }}"
    assert (
        "the same crash in 3 of 5 runs"
        in crashtriage("check", "--repeat", "5", crash["id"], "--", "sh", "-c", flaky, cwd=tmp_path).stderr
    )
    assert json_lines("list", "--json")[0]["count"] == 1
