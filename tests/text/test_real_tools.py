"""What the tools really print, for crashes made here."""

import subprocess

import pytest

from crashtriage.signature.verdict import triage
from tests.support import FIXTURES, PYTHON, SEGFAULT, caught, compile_native, gdb_output, own_core, read


def output_of(*command):
    return subprocess.run(
        ["sh", "-c", 'ulimit -c 0; "$@"', "sh", *map(str, command)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ).stdout


@pytest.mark.parametrize(
    "commands", [["bt"], ["bt full"], ["thread apply all bt"], ["bt 3", "frame 1", "bt", "thread apply all bt full"]]
)
@pytest.mark.parametrize("mode", ["on_threads", "abort_in_parser", "overflow"])
def test_gdb_on_debug_and_release_builds(built, faults, commands, mode):
    debug = built(
        "faults-debug", lambda path: compile_native(FIXTURES / "faults.c", path, "-O0", "-g", "-pthread", "-w")
    )
    script = ["set width 70", "set backtrace limit 60", "run", *commands]
    (crash,) = read(gdb_output(*(f"-ex={line}" for line in script), "--args", debug, mode))
    assert triage(crash).signature.id == caught(faults, mode, status=134 if "abort" in mode else 139)["signature"]["id"]


def test_address_sanitizer(tmp_path):
    program = compile_native(FIXTURES / "faults.c", tmp_path / "asan", "-g", "-fsanitize=address", "-w", "-pthread")
    for mode in ("write_null", "free_twice"):
        (crash,) = read(output_of(program, mode))
        assert triage(crash).blame.function == mode


def test_pystack(tmp_path):
    core = own_core([PYTHON, "-c", SEGFAULT], tmp_path / "core")
    (crash,) = read(output_of(PYTHON, "-m", "pystack", "core", "--no-color", "--native-all", core))
    assert (crash.signal, crash.python_frames[0].function) == ("SIGSEGV", "string_at")
    assert "ffi_call" in [frame.function for frame in crash.frames]


def test_faulthandler_agrees_with_run(tmp_path):
    (tmp_path / "crash.py").write_text(SEGFAULT)
    (crash,) = read(output_of(PYTHON, "-X", "faulthandler", tmp_path / "crash.py"))
    assert triage(crash).signature.id == caught(PYTHON, tmp_path / "crash.py")["signature"]["id"]


@pytest.mark.wheels
def test_torchscript_traceback(tmp_path):
    (tmp_path / "model.py").write_text((FIXTURES / "masked_error.py").read_text().replace("torch.jit.freeze", ""))
    (crash,) = read(output_of(PYTHON, tmp_path / "model.py"))
    assert (crash.kind, crash.node.kind, crash.node.source.split("/")[-1]) == (
        "exception",
        "aten::matmul",
        "model.py:12",
    )
    assert crash.exception.message == "mat1 and mat2 shapes cannot be multiplied (2x3 and 5x7)"


def test_chained_tracebacks_are_one():
    (crash,) = read(output_of(PYTHON, "-c", "try: {}['k']\nexcept KeyError: raise OSError('last')"))
    assert crash.exception.message == "last"


def test_a_line_and_its_carets_are_no_wrapped_line():
    code = "    engine = builder.build_engine(network, config)"
    traceback = (
        f'Traceback (most recent call last):\n  File "a.py", line 1, in f\n{code}\n{"^" * len(code)}\nTypeError: no\n'
    )
    assert read(traceback)[0].exception.type == "TypeError"


@pytest.mark.wheels
def test_symbolised_c10_stack_is_blamed_on_the_check():
    (crash,) = read(
        output_of(
            "env",
            "TORCH_SHOW_CPP_STACKTRACES=1",
            "TORCH_DISABLE_ADDR2LINE=1",
            PYTHON,
            "-c",
            "import torch; torch.ones(2) @ torch.ones(3)",
        )
    )
    assert triage(crash).blame.function.startswith("at::native::dot")


UNKNOWN_OPERATOR = """
import tensorrt_rtx as trt
from onnx import helper
x, y = (helper.make_tensor_value_info(name, 1, [3]) for name in "xy")
graph = helper.make_graph([helper.make_node("Fold", ["x"], ["y"], name="/head/Fold")], "net", [x], [y])
logger = trt.Logger()
builder = trt.Builder(logger)
network = builder.create_network(0)
parser = trt.OnnxParser(network, logger)
parser.parse(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString())
open("/dev/null", "wb").write(builder.build_serialized_network(network, builder.create_builder_config()))
"""


@pytest.mark.wheels
def test_a_real_parser_error_is_the_cause_of_the_null_engine():
    (crash,) = read(output_of(PYTHON, "-c", UNKNOWN_OPERATOR))
    assert (triage(crash).component, crash.node.kind, crash.node.name) == ("onnx-parser", "Fold", "/head/Fold")
    assert "NoneType" not in crash.exception.message
