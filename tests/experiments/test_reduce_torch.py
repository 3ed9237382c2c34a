"""torch.export and TorchScript models, cut under the Python of the command."""

import os
import signal
import subprocess
import zipfile
from contextlib import closing

import pytest

from crashtriage.experiments.reduce.graph import Feed
from crashtriage.experiments.reduce.interpreter import users_python
from crashtriage.experiments.reduce.request import Request
from crashtriage.experiments.reduce.torch_format.model import TorchModel
from crashtriage.model.crash import Crash
from crashtriage.model.enums import Kind
from tests.experiments.reducing import script_in
from tests.support import FIXTURES, PYTHON, crashtriage


def operators_in(path):
    import torch

    if path.suffix == ".pt2":
        return [str(node.target) for node in torch.export.load(path).graph.nodes if node.op == "call_function"]
    return [node.kind() for node in torch.jit.load(path).inlined_graph.nodes() if not node.kind().startswith("prim::")]


def reduced(tmp_path, name, program, action):
    model, small = tmp_path / name, tmp_path / f"small-{name}"
    subprocess.run([PYTHON, FIXTURES / program, "save", model], check=True)
    result = crashtriage("reduce", model, "-o", small, "--", PYTHON, FIXTURES / program, action, "{}")
    assert result.returncode == 0, result.stderr
    return small, result


@pytest.mark.wheels
@pytest.mark.parametrize(("name", "operator"), [("model.pt2", "aten.div.Tensor_mode"), ("model.ts", "aten::div")])
def test_eighty_operators_come_down_to_one(tmp_path, name, operator):
    small, result = reduced(tmp_path, name, "reduce_model.py", "run")
    assert operators_in(small) == operators_in(small.with_suffix(f".random{small.suffix}")) == [operator]
    advice = next(line for line in result.stderr.splitlines() if "needs the real values" in line)
    assert "origin" in advice and "step" in advice and "input" not in advice
    script = script_in(result.stdout)
    assert "reduce_model.py" not in script
    run = subprocess.run([PYTHON, "-c", script], env={**os.environ, "TMPDIR": str(tmp_path)})
    assert run.returncode == -signal.SIGFPE


@pytest.mark.wheels
@pytest.mark.parametrize("name", ["counters.pt2", "counters.ts"])
def test_real_values_flow_into_the_users_own_operator(tmp_path, name):
    from fixtures import torch_models

    small, result = reduced(tmp_path, name, "torch_models.py", "run")
    assert ["checksum" in operator for operator in operators_in(small)] == [True]
    assert [buffer.tolist() for buffer in torch_models.load(small).buffers()] == [[-983, torch_models.SMALLEST, -989]]
    # No script can stand alone without that operator.
    assert "the issue text has none" in result.stderr and "-983" not in result.stdout


@pytest.mark.wheels
def test_a_compiler_that_folds_constants_gets_new_inputs(tmp_path):
    small, result = reduced(tmp_path, "fusable.pt2", "torch_models.py", "compile")
    assert operators_in(small) == ["aten.erf.default", "aten.sin.default"]
    assert "share that one" in result.stderr


@pytest.mark.wheels
@pytest.mark.parametrize(
    "name", ["vision.pt2", "vision.ts", "recurrent.pt2", "recurrent.ts", "traced.ts", "branching.pt2"]
)
def test_every_cut_gives_a_model_that_runs(tmp_path, name):
    import torch

    from fixtures import torch_models

    torch_models.save(tmp_path / name)
    _, args, kwargs = torch_models.MODELS[name.partition(".")[0]]
    path = (tmp_path / "small").with_suffix((tmp_path / name).suffix)

    def run(file, feed=Feed.STORED):
        inputs = torch.export.load(file).example_inputs if feed is Feed.NEW_INPUTS else (args, kwargs)
        return torch_models.load(file)(*inputs[0], **inputs[1])

    with closing(TorchModel(Request(tmp_path / name, path, [PYTHON]), tmp_path)) as model:
        graph = model.graph(Crash(Kind.CRASH), run)
        count = len(graph.operators)
        assert graph.types
        # torch loads buffers as views, and those cannot be detached in place.
        for index in [index for index in range(count) if "detach_" not in graph.operators[index].kind]:
            feed = Feed.NEW_INPUTS if Feed.NEW_INPUTS in model.feeds and index % 2 else Feed.STORED
            assert model.write(graph.cut(frozenset({index}), feed), path), graph.operators[index]
            run(path, feed)
        whole = graph.cut(frozenset(range(count)), Feed.STORED)
        assert model.write(graph.cut(frozenset({count - 1}), Feed.STORED), path)
        last = torch.utils._pytree.tree_leaves(run(path))[0]
        assert any(
            last.shape == result.shape and torch.allclose(last, result)
            for result in torch.utils._pytree.tree_leaves(run(tmp_path / name))
        )
        source = model.write_shareable(whole, [], path)
        assert source and "0.3183" not in source + "".join(model.listing(whole)) and ".py" not in source
        run(path)
    weights = [weight for weight in torch_models.load(tmp_path / name).parameters() if weight.unique().numel() > 1]
    with zipfile.ZipFile(path) as archive:
        shared = b"".join(map(archive.read, archive.namelist()))
    assert not any(weight.detach().numpy().tobytes()[:8] in shared for weight in weights)
    assert b"torch_models" not in shared


def test_a_python_without_torch_is_named_before_the_first_trial(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.ts", "w") as archive:
        archive.writestr("model/constants.pkl", "")
    (tmp_path / "python").write_text(f'#!/bin/sh\nexec {PYTHON} -S "$@"\n')
    (tmp_path / "python").chmod(0o755)
    result = crashtriage("reduce", "model.ts", "-o", "small.ts", "--", "./python", "run.py", "{}", cwd=tmp_path)
    assert (result.returncode, "No module named 'torch'" in result.stderr, "--python" in result.stderr) == (
        2,
        True,
        True,
    )


def test_a_checkpoint_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "weights.pt", "w") as archive:
        archive.writestr("weights/data.pkl", "")
    result = crashtriage("reduce", "weights.pt", "-o", "small.pt", "--", "true", "{}", cwd=tmp_path)
    assert (result.returncode, "holds no graph" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("command", "python"),
    [
        (["venv/bin/python3.12", "-u", "run.py"], ["venv/bin/python3.12"]),
        (["timeout", "60", "python", "run.py"], ["python"]),
        (["env", "PYTHONPATH=lib", "python", "run.py"], ["env", "PYTHONPATH=lib", "python"]),
        (["uv", "run", "python", "run.py"], ["uv", "run", "python"]),
        (["bash", "-lc", "ulimit -c 0; 'my env/python' run.py {}"], ["my env/python"]),
        (["./tool"], ["/opt/env/bin/python"]),
        (["./driver", "python.ts"], ["python3"]),
    ],
)
def test_the_python_is_found_from_the_command(tmp_path, monkeypatch, command, python):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tool").write_text("#!/opt/env/bin/python\n")
    assert users_python(Request(tmp_path, tmp_path, command)).start == python
