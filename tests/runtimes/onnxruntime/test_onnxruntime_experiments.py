"""The optimiser is blamed only if the model runs without it."""

import subprocess

import pytest

from tests.experiments.investigate.support import PROGRAMS, investigated
from tests.support import FIXTURES, PYTHON

pytestmark = pytest.mark.wheels
QUIET = {"ORT_DISABLE_TELEMETRY": "1"}


def test_a_crash_in_the_optimiser():
    found = investigated(PYTHON, PROGRAMS / "folded_branch.py", env=QUIET)
    assert found.cause["owner"] == "upstream" and "/rare/Div" in found.cause["summary"]
    assert "GraphOptimizationLevel.ORT_DISABLE_ALL" in found.record["next_steps"][0]


def test_a_crash_on_the_real_inputs(tmp_path):
    script = FIXTURES / "reduce_onnx.py"
    subprocess.run([PYTHON, script, "save", "counters.onnx"], cwd=tmp_path, check=True)
    found = investigated(PYTHON, script, "run", "counters.onnx", cwd=tmp_path, env=QUIET)
    assert found.row("no graph optimisations")["rules_out"] and "Way out" not in found.screen
    assert found.cause["owner"] == "user" and "/stage3/Div" in found.cause["summary"]
