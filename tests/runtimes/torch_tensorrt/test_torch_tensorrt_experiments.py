"""The search for the guilty node, in a real compile on a CPU."""

import re
import subprocess

import pytest

from tests.experiments.investigate.support import PROGRAMS, investigated, line_of
from tests.support import STACKS

pytestmark = [pytest.mark.wheels, pytest.mark.timeout(1800)]


def test_the_node_that_the_builder_crashes_on_and_a_way_out_that_can_be_typed(tmp_path):
    python, script = STACKS / "new-abi/bin/python", PROGRAMS / "dynamo_builder.py"
    found = investigated(python, script)
    node = found.record["node"]
    assert (node["name"], node["kind"], node["module"]) == ("erf_1", "aten.erf.default", "1")
    assert node["source"].endswith(line_of(script, "# the guilty line"))
    assert found.cause["owner"] == "user" and "custom converter" in found.cause["summary"]
    option = re.search("`(.*?)`", found.record["next_steps"][0])[1]
    assert option == 'torch_executed_ops={"torch.ops.aten.erf.default"}'
    mended = tmp_path / "mended.py"
    mended.write_text(script.read_text().replace("min_block_size=1", f"min_block_size=1, {option}"))
    assert subprocess.run([python, mended], capture_output=True).returncode == 0
