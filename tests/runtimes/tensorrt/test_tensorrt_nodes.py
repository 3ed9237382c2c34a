import pytest

from tests.support import FIXTURES, PYTHON, analysed, caught, crashtriage

pytestmark = pytest.mark.wheels


def test_the_node_that_the_parser_reads(tmp_path):
    core = tmp_path / "core"
    from_run = caught(PYTHON, FIXTURES / "tensorrt_faults.py", "parser", options=["--core", core], status=136)
    for crash in (from_run, analysed(core)):
        node = crash["node"]
        assert (node["kind"], node["name"], node["suspected"]) == ("DepthToSpace", "/block2/DepthToSpace", False)
        assert (crash["activity"]["phase"], crash["fault"]["division"]) == ("parsing", "by zero")


def test_a_layer_near_a_crash_in_the_builder_is_only_a_suspect():
    crash = caught(PYTHON, FIXTURES / "tensorrt_faults.py", "builder", status=136)
    assert (crash["node"]["name"], crash["node"]["suspected"]) == ("/block2/Div", True)
    assert crash["activity"]["phase"] == "engine build"
    assert "/block2/Div" not in crash["cause"]["summary"] + crash["signature"]["title"]
    assert all("suspect" in step for step in crash["next_steps"] if "/block2/Div" in step)
    assert "only a suspicion" in crashtriage("show").stdout
    assert "only a suspicion" in crashtriage("report").stdout


def test_freed_weights_need_no_log(tmp_path):
    quiet = tmp_path / "quiet.py"
    quiet.write_text((FIXTURES / "tensorrt_freed_weights.py").read_text().replace("VERBOSE", "ERROR"))
    crash = caught(PYTHON, quiet)
    assert (crash["activity"]["phase"], crash["cause"]["owner"]) == ("engine build", "user")
    assert "weights were freed" in crash["cause"]["summary"]


def test_a_fault_after_a_build_is_not_in_one(tmp_path):
    """The builder and its configuration are still alive, and the stack still holds what the build left."""
    program = tmp_path / "loads.py"
    program.write_text(
        "import ctypes, tensorrt_rtx as trt\n"
        "builder = trt.Builder(logger := trt.Logger(trt.Logger.ERROR))\n"
        "network, config = builder.create_network(0), builder.create_builder_config()\n"
        "layer = network.add_activation(network.add_input('x', trt.float32, (4,)), trt.ActivationType.RELU)\n"
        "network.mark_output(layer.get_output(0))\n"
        "builder.build_serialized_network(network, config)\n"
        "pages = (ctypes.c_char * 4096).from_address(0x7000_0000_0000)\n"
        "trt.Runtime(logger).get_engine_validity(pages)\n"
    )
    crash = caught(PYTHON, program)
    assert (crash["component"], crash["activity"]["phase"], crash["cause"]["owner"]) == ("tensorrt", None, None)
