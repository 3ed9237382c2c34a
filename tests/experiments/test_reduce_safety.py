"""`reduce` never harms its input, claims no false reproducer, and shares no weight that it does not name."""

import os
import signal
import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from crashtriage.experiments.reduce.onnx_format.structure import structural_values
from fixtures.onnx_models import chain, value
from tests.experiments.reducing import script_in
from tests.support import PYTHON, crashtriage

APART = {"save_as_external_data": True, "location": "model.onnx.data", "size_threshold": 0}


def crashing():
    return chain(6, (2, 3, 4))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("line", ["{compiler} fixed.onnx", 'cp fixed.onnx "$0"; {compiler} "$0"'])
def test_a_crash_that_does_not_depend_on_the_model_is_refused(reduce, compiler, tmp_path, line):
    onnx.save(chain(9, (5, 6, 7)), tmp_path / "fixed.onnx")
    result = reduce(crashing(), "sh", "-c", line.format(compiler=compiler), "{}")
    assert (result.returncode, "does not depend on the model" in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "out/small.onnx").exists()


def test_a_command_may_destroy_what_it_is_given(compiler, tmp_path):
    (tmp_path / "a").mkdir()
    onnx.save(crashing(), tmp_path / "a/model.onnx", **APART)
    before = contents(tmp_path / "a")
    line = f'{compiler} "$0"; status=$?; for file in "$(dirname "$0")"/*; do echo gone >"$file"; done; exit $status'
    # The output has the input's name, and so have its weights.
    result = crashtriage(
        "reduce", "model.onnx", "-o", "../b/model.onnx", "--", "sh", "-c", line, "{}", cwd=tmp_path / "a"
    )
    assert result.returncode == 0, result.stderr
    assert contents(tmp_path / "a") == before
    small = onnx.load(tmp_path / "b/model.onnx").graph
    assert (len(small.node), numpy_helper.to_array(small.initializer[0])[0]) == (3, 1238.5)


def test_a_result_that_does_not_crash_again_is_not_claimed(reduce, compiler):
    result = reduce(crashing(), "sh", "-c", f'test -e out/small.onnx || {compiler} "$0"', "{}")
    assert (result.returncode, result.stdout, "is no reproducer" in result.stderr) == (2, "", True), result.stderr


def test_a_crash_that_needs_the_very_same_file_ends_the_search_early(reduce, compiler):
    model = chain(300, (200, 201, 202))
    model.graph.initializer.append(numpy_helper.from_array(np.ones(1), "never_read"))
    result = reduce(model, "sh", "-c", f'grep -q never_read "$0" && {compiler} "$0"', "{}")
    assert (result.returncode, "cannot be cut" in result.stderr) == (2, True), result.stderr
    assert result.stderr.count("trial ") < 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "model.onnx.data"], "part of the input"),
        (["-o", "link"], "part of the input"),
        (["-o", "other.onnx"], "part of the input"),
        (["-o", "model.onnx/small.onnx"], "cannot be written"),
        (["-o", "/proc/small.onnx"], "cannot be written"),
        (["-o", "small.onnx", "--template", "nowhere"], "no template"),
        (["-o", "small.onnx", "--template", "broken.j2"], "failed"),
        (["-o", "small.onnx", "--template", "typo.j2"], "failed"),
    ],
)
def test_options_are_checked_before_the_first_trial(tmp_path, options, message):
    onnx.save(crashing(), tmp_path / "model.onnx", **APART)
    (tmp_path / "link").symlink_to("model.onnx.data")
    (tmp_path / "other.random.onnx").symlink_to("model.onnx")
    (tmp_path / "broken.j2").write_text("{% if %}")
    (tmp_path / "typo.j2").write_text("{{ carsh }}")
    before = contents(tmp_path)
    result = crashtriage("reduce", "model.onnx", *options, "--", "sh", "-c", "touch ran", "{}", cwd=tmp_path)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    assert contents(tmp_path) == before


def test_a_template_that_fails_late_does_not_lose_the_result(reduce, tmp_path):
    (tmp_path / "own.j2").write_text("{{ crash.gpu.kernel }}")
    result = reduce(crashing(), options=["--template", "own.j2"])
    assert (result.returncode, "= Softplus(" in result.stdout) == (0, True), result.stderr


def with_secrets_everywhere():
    """The nodes that crash also hold each kind of constant and of note. Returns the bytes that must not be shared."""
    generator, secrets = np.random.default_rng(1), [b"PRIVATE"]

    def secret(dtype, name=""):
        values = generator.uniform(2, 120, 24).astype(dtype)
        secrets.extend([values.tobytes()[:8], str(values.tolist()[:3])[1:-1].encode()])
        tensor = numpy_helper.from_array(values, name)
        tensor.doc_string = "PRIVATE"
        return tensor

    def floats():
        return numpy_helper.to_array(secret(np.float32)).tolist()

    inner = [helper.make_node("Constant", [], ["y"], value=secret(np.float32), doc_string="PRIVATE")]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("own", 1)]
    function = helper.make_function("own", "Erf", ["x"], ["y"], inner, opsets[:1], doc_string="PRIVATE")
    weights = [secret(dtype, dtype.__name__) for dtype in (np.int8, np.uint8, np.int64, np.float16)]
    weights.append(helper.make_tensor("words", TensorProto.STRING, [1], [b"PRIVATE"]))
    attributes = {"table": floats(), "blob": b"PRIVATE" * 9, "kernel": secret(np.int32), "ids": [77001, 77002]}
    secrets.append(b"77001")
    reads = ["a", "listed", "sparse", *(tensor.name for tensor in weights)]
    nodes = [
        helper.make_node("Constant", [], ["listed"], value_floats=floats()),
        helper.make_node("Erf", ["image"], ["a"], domain="own", doc_string="PRIVATE"),
        helper.make_node("Softplus", reads, ["b"], domain="own", **attributes),
        helper.make_node("Mul", ["b", "b"], ["c"]),
    ]
    nodes[-1].metadata_props.add(key="stack_trace", value="PRIVATE")
    sparse = helper.make_sparse_tensor(secret(np.float32, "sparse"), numpy_helper.from_array(np.arange(24)), [99])
    graph = helper.make_graph(nodes, "PRIVATE", [value("image")], [value("c")], weights, "PRIVATE", [], [sparse])
    graph.input[0].doc_string = "PRIVATE"
    model = helper.make_model(graph, opset_imports=opsets, functions=[function], producer_name="PRIVATE")
    return model, secrets


def test_nothing_private_is_shared(reduce, tmp_path):
    model, secrets = with_secrets_everywhere()
    result = reduce(model)
    assert "share that one" in result.stderr, result.stderr
    shared = (tmp_path / "out/small.random.onnx").read_bytes() + result.stdout.encode()
    assert [secret for secret in secrets if secret in shared] == []
    assert secrets[1] in (tmp_path / "out/small.onnx").read_bytes()
    run = subprocess.run([PYTHON, "-c", script_in(result.stdout)], env={**os.environ, "TMPDIR": str(tmp_path)})
    assert run.returncode == -signal.SIGSEGV


def test_only_numbers_that_end_up_as_a_shape_count_as_structure():
    nodes = [
        helper.make_node("Shape", ["image"], ["sizes"]),
        helper.make_node("Gather", ["sizes", "axis"], ["batch"]),
        helper.make_node("Concat", ["batch", "heads", "also_data"], ["shape"], axis=0),
        helper.make_node("Reshape", ["weight", "shape"], ["reshaped"]),
        helper.make_node("Mul", ["reshaped", "also_data"], ["out"]),
    ]
    model = helper.make_model(helper.make_graph(nodes, "model", [value("image")], [value("out")]))
    assert structural_values(model) & {"axis", "heads", "also_data", "weight"} == {"axis", "heads"}


def test_a_large_constant_that_the_crash_needs_is_named_and_not_printed(reduce, compiler, tmp_path):
    model = crashing()
    needed = np.frombuffer(b"NEEDLE__" + bytes(range(1, 61)) * 100, np.float32)
    model.graph.initializer.append(numpy_helper.from_array(needed, "table"))
    model.graph.node[2].input.append("table")
    result = reduce(model, "sh", "-c", f'! grep -q NEEDLE "$0" || {compiler} "$0"', "{}")
    assert "needs the real values of table. " in result.stderr and "share that one" not in result.stderr
    weights = onnx.load(tmp_path / "out/small.random.onnx").graph.initializer
    assert [numpy_helper.to_array(tensor).max() > 1 for tensor in weights] == [False, True]
    assert "```python" not in result.stdout


def test_the_script_holds_no_secret_of_the_command(reduce, compiler):
    result = reduce(crashing(), compiler, "{}", "--token", "made-up-for-this-test")
    assert "os.execvp" in script_in(result.stdout) and "made-up-for-this-test" not in result.stdout


def test_the_output_may_have_the_inputs_name_in_another_folder(tmp_path, compiler):
    onnx.save(chain(8, (3, 4, 5)), tmp_path / "model.onnx", **APART)
    weights = (tmp_path / "model.onnx.data").read_bytes()
    result = crashtriage("reduce", "model.onnx", "-o", "out/model.onnx", "--", compiler, "{}", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert len(onnx.load(tmp_path / "out/model.onnx").graph.node) == 3
    assert (tmp_path / "model.onnx.data").read_bytes() == weights
