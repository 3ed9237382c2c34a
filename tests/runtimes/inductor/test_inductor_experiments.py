"""Real compiles are slow, so each conclusion has one."""

import pytest

from tests.experiments.investigate.support import PROGRAMS, investigated, line_of
from tests.support import PYTHON

pytestmark = [pytest.mark.wheels, pytest.mark.timeout(1800)]


def test_a_bug_in_inductor():
    script = PROGRAMS / "compile_only.py"
    found = investigated(PYTHON, script)
    assert found.cause["owner"] == "upstream" and "bug in Inductor" in found.cause["summary"]
    assert f'`backend="aot_eager"` to `torch.compile` at `{line_of(script, "torch.compile(")}`' in found.issue
    assert line_of(script, "torch.div(") in found.row("provenance")["shows"]
    assert found.runs <= 12


def test_a_wrong_fake_is_not_inductors_bug():
    found = investigated(PYTHON, PROGRAMS / "compile_custom_op.py")
    assert found.cause["owner"] == "user"
    assert "ranking::beats returns the dtype torch.bool, but its fake says torch.float64" in found.cause["summary"]
    assert not any("pytorch/pytorch" in step for step in found.record["next_steps"])
    assert found.runs <= 12


def test_inputs_that_a_package_was_not_built_for():
    found = investigated(PYTHON, PROGRAMS / "aoti_inputs.py")
    assert found.cause["owner"] == "user" and "expected: 512, but got: 1" in found.cause["summary"]
    assert "Way out" not in found.screen
