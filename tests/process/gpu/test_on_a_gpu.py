"""Real faults. These need an NVIDIA GPU, nvcc, cuda-gdb, PyTorch and TensorRT-RTX: run them with `pytest -m gpu`."""

import json
import shutil
import subprocess

import pytest

from tests.support import FIXTURES, PYTHON, analysed, crashtriage

pytestmark = pytest.mark.gpu
GPU = FIXTURES / "gpu"


def only_record(tmp_path, *arguments, env=None):
    result = crashtriage("run", "--json", tmp_path / "records", *arguments, env=env)
    assert result.returncode != 0, result.stderr
    (line,) = (tmp_path / "records").read_text().splitlines()
    return json.loads(line), result


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("kernel_fault", {"gpu.kernel": "scatter_rows", "gpu.source": ".py:11", "gpu.launched_at": ".py:15"}),
        ("device_assert", {"node.kind": "aten::embedding", "node.source": ".py:7", "cause.owner": "user"}),
        ("inductor_fault", {"gpu.kernel": "triton_red_fused_mul_sin_sum_0", "node.source": "inductor_fault.py:8"}),
        ("engine_fault", {"gpu.kernel": "__myl_", "gpu.launched_at": "engine_fault.py:20"}),
    ],
)
def test_a_python_program(tmp_path, script, expected):
    record, _ = only_record(tmp_path, "--gpu", "--", PYTHON, GPU / f"{script}.py")
    for path, text in expected.items():
        part, field = path.split(".")
        assert text in record[part][field]


def test_a_cuda_program_and_its_two_cores(tmp_path):
    subprocess.run(["nvcc", "-arch=native", "-lineinfo", GPU / "row_sums.cu", "-o", tmp_path / "row_sums"], check=True)
    record, _ = only_record(tmp_path, "--gpu", "--core", tmp_path / "core", "--", tmp_path / "row_sums")
    assert record["gpu"]["kernel"] == "row_sums" and record["gpu"]["source"].endswith("row_sums.cu:6")
    assert analysed(tmp_path / "core", tmp_path / "core.gpu")["signature"] == record["signature"]


@pytest.mark.parametrize("script", ["device_assert", "kernel_fault"])
def test_live_ends_the_program_at_its_fault(tmp_path, script):
    cuda_gdb = {"CRASHTRIAGE_GDB": shutil.which("cuda-gdb")}
    record, result = only_record(tmp_path, "--live", "--", PYTHON, GPU / f"{script}.py", env=cuda_gdb)
    assert (result.returncode, result.stdout) == (1, "") and record["gpu"]["error"]
