import pytest

from tests.support import FIXTURES, PYTHON, analysed, caught

pytestmark = pytest.mark.wheels


def crash_in(place, *options):
    program = FIXTURES / "onnxruntime_faults.py"
    return caught(PYTHON, program, place, options=options, status=136, env={"ORT_DISABLE_TELEMETRY": "1"})


def assert_names_the_division(crash):
    node = crash["node"]
    assert (node["runtime"], node["kind"], node["name"], node["suspected"]) == ("onnx", "Div", "/stage3/Div", False)
    assert node["ir"] == "/stage3/Div_output = Div(/stage3/Sub_output, /stage3/Div_constant)"
    assert (crash["fault"]["division"], crash["cause"]["owner"]) == ("overflow", "user")


def test_the_running_node_from_run_and_from_its_core(tmp_path):
    for crash in (crash_in("kernel", "--core", tmp_path / "core"), analysed(tmp_path / "core")):
        assert_names_the_division(crash)
        assert crash["activity"]["phase"] == "runtime"


def test_a_node_that_is_shared_out_to_the_pool():
    """Which thread gets the bad element is the scheduler's choice."""
    assert_names_the_division(crash_in("pool"))


def test_a_node_that_is_folded_while_the_session_is_made():
    crash = crash_in("folding")
    assert_names_the_division(crash)
    assert (crash["activity"]["phase"], crash["activity"]["step"]) == ("graph passes", "ConstantFolding")
