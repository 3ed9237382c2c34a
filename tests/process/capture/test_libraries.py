"""Versions and mismatches, from stand-in libraries that a process really loads."""

import shutil

import pytest

from tests.support import PYTHON, caught, compile_native

SOURCE = "int fail(int* pointer) { return *pointer; }"
LOAD = "import ctypes, sys; [ctypes.CDLL(path) for path in sys.argv[1:]][-1].fail(None)"


@pytest.fixture
def environment_with(built, tmp_path):
    """The crash is in the last library."""

    def make(path):
        path.with_suffix(".c").write_text(SOURCE)
        compile_native(path.with_suffix(".c"), path, "-shared", "-fPIC")

    def run(libraries, files=None):
        for name, text in (dict.fromkeys(libraries, "") | (files or {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        paths = [shutil.copy(built("stand-in.so", make), tmp_path / name) for name in libraries]
        return caught(PYTHON, "-c", LOAD, *paths)["environment"]

    return run


def wheel(name, library, requirement=""):
    return {
        f"{name}.dist-info/RECORD": f"{library},,\n",
        f"{name}.dist-info/METADATA": f"Requires-Dist: {requirement}\n",
    }


def test_libraries_in_libtorchs_archive_keep_their_own_versions(environment_with):
    names = ("libtorch_cpu.so", "libcudnn.so.9", "libcublas-37d11411.so.12", "libcudart-d0da41ae.so.12")
    environment = environment_with(
        [f"libtorch/lib/{name}" for name in names], {"libtorch/build-version": "2.5.1+cu124"}
    )
    versions = [environment["versions"][name] for name in ("torch", "cudnn", "cublas", "cuda")]
    assert versions == ["2.5.1+cu124", "9", "12", "12"]


def test_a_healthy_mixture_raises_no_alarm(environment_with):
    libraries = [
        *("a/libgomp-a34b3233.so.1", "b/libgomp.so.1", "c/libiomp5.so"),
        *("d/libcudnn.so.9", "e/libcudnn_ops.so.9.1.0", "d/libnvinfer.so.10.3.0", "d/libnvinfer_plugin.so.10"),
        *("torch/lib/libtorch_cpu.so", "idle/_C.so", "vision/_C2.so"),
    ]
    files = wheel("torch-2.5.1+cpu", "torch/lib/libtorch_cpu.so") | wheel("idle-1.0", "idle/_C.so", "torch==2.2.1")
    files |= wheel("vision-1.0", "vision/_C2.so", "torch (==2.5.1)")
    assert environment_with(libraries, files)["mismatches"] == []


def test_each_kind_of_mismatch(environment_with):
    libraries = [
        *("cudnn/lib/libcudnn.so.9", "local/libcudnn_ops.so.9.5.1"),
        *("local/libnvinfer.so.10.3.0", "local/libnvonnxparser.so.8.6.1"),
        *("torch/lib/libtorch_cpu.so", "torch_tensorrt/lib/libtorchtrt.so", "vision/_C.so"),
    ]
    files = wheel("torch-2.5.1", "torch/lib/libtorch_cpu.so") | wheel(
        "vision-0.17.1", "vision/_C.so", "torch (==2.2.1)"
    )
    files |= wheel("nvidia_cudnn_cu12-9.1.0.70", "cudnn/lib/libcudnn.so.9") | wheel("torch_tensorrt-2.4.0", "")
    found = "\n".join(environment_with(libraries, files)["mismatches"])
    assert "cuDNN's libraries are of different versions" in found
    assert "TensorRT's libraries are of different versions" in found
    assert "vision 0.17.1 is built for torch 2.2.1, but 2.5.1 is loaded" in found
    assert "Torch-TensorRT 2.4.0 is built for torch 2.4, but 2.5.1 is loaded" in found


def test_two_openmp_runtimes_count_when_the_crash_is_in_one(environment_with):
    (mismatch,) = environment_with(["a/libgomp.so.1", "b/libiomp5.so"])["mismatches"]
    assert mismatch.startswith("2 OpenMP runtimes are loaded")
