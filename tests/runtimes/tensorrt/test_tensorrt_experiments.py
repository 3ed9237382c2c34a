"""A script's ONNX model is captured and reduced."""

import re
import subprocess

import pytest

from tests.experiments.investigate.support import investigated
from tests.support import FIXTURES, PYTHON

pytestmark = pytest.mark.wheels


def test_the_node_that_the_builder_crashes_on(tmp_path):
    script = FIXTURES / "reduce_onnx.py"
    subprocess.run([PYTHON, script, "save", "anchors.onnx"], cwd=tmp_path, check=True)
    found = investigated(PYTHON, script, "build", "anchors.onnx", cwd=tmp_path)
    node = found.record["node"]
    assert (node["name"], node["kind"], node["suspected"]) == ("/level3/Div", "Div", False)
    assert (found.cause["owner"], found.cause["basis"]) == ("upstream", "experiment")
    assert found.row("optimisation level 0")["outcome"] == "the same crash" and "Way out" not in found.screen
    reproducer = re.search(r"`(.*reproduce.py)`", found.record["next_steps"][0])[1]
    assert subprocess.run([PYTHON, reproducer], capture_output=True).returncode == -8
    assert [path.name for path in tmp_path.iterdir()] == ["anchors.onnx"]


def test_freed_weights_are_not_tensorrts_bug():
    found = investigated(PYTHON, FIXTURES / "tensorrt_freed_weights.py")
    assert found.row("ONNX")["outcome"] == "no ONNX model was seen"
    assert found.cause["owner"] == "user" and "use after free" in found.cause["summary"]
