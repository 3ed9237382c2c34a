import os
import signal
import sys

import pytest

from crashtriage.common.isolation import isolated
from crashtriage.process.debugger.unwinder import Unwinder
from crashtriage.process.launch.options import Launch
from crashtriage.process.launch.recorder import Recorder
from crashtriage.process.launch.watcher import Identity
from tests.support import FIXTURES, PYTHON, SEGFAULT, caught, compile_native


def test_a_reader_that_crashes_costs_only_itself():
    assert isolated(lambda: [7]) == [7]
    with pytest.raises(ChildProcessError, match="crashed or hung"):
        isolated(lambda: os.kill(os.getpid(), signal.SIGKILL))


def test_python_frames_stand_at_the_native_frames_that_run_them():
    script = "import ctypes\ndef inner(_): ctypes.string_at(8)\ndef outer(): list(map(inner, [1]))\nouter()"
    crash = caught(PYTHON, "-c", script)
    places = {frame["function"]: frame["native_index"] for frame in crash["python_frames"]}
    assert places["inner"] < places["outer"]
    assert {crash["frames"][index]["function"] for index in places.values()} == {"_PyEval_EvalFrameDefault"}
    assert crash["environment"]["versions"]["python"].startswith("{}.{}".format(*sys.version_info))


def test_two_copies_of_a_library_and_the_model_file(tmp_path):
    copies = [
        compile_native(FIXTURES / "faults.c", tmp_path / f"libnvinfer.so.{version}", "-shared", "-fPIC", "-w")
        for version in ("8.6.1", "10.0.1")
    ]
    (tmp_path / "model.onnx").write_bytes(b"abc")
    environment = caught(
        PYTHON, "-c", SEGFAULT, f"--onnx={tmp_path}/model.onnx", env={"LD_PRELOAD": ":".join(map(str, copies))}
    )["environment"]
    assert environment["mismatches"][0].startswith("2 copies of libnvinfer")
    assert [(file["size"], file["sha256"][:8]) for file in environment["model_files"]] == [(3, "ba7816bf")]


def test_the_kernels_count_is_the_evidence_for_out_of_memory():
    recorder = Recorder(Launch(["torchrun"]), Unwinder())
    rank = Identity(7, b"python\0train.py\0", b"RANK=2\0", peak_kilobytes=4 << 20)
    recorder.failed(1, 1 << 8, 0, [rank, Identity(8)], oom_kills=1, output=b"")
    (crash,) = recorder.crashes
    assert (crash.kind, crash.process.rank, "4,096 MiB" in crash.out_of_memory) == ("killed", 2, True)


def test_a_stack_overflow_through_python():
    crash = caught(
        PYTHON, "-c", "import sys; sys.setrecursionlimit(10**8)\ndef deeper(_): list(map(deeper, [1]))\ndeeper(0)"
    )
    if sys.version_info < (3, 12):
        assert crash["fault"]["category"] == "stack overflow"
    assert crash["python_frames"][0]["function"] == "deeper"
