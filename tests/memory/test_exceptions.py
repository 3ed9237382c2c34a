import pickle

import pytest

from crashtriage.memory.protocols import Unreadable
from crashtriage.runtimes.torchscript.debug_records import load_records
from tests.support import FIXTURES, caught, compile_native


@pytest.fixture(params=["-D_GLIBCXX_USE_CXX11_ABI=1", "-D_GLIBCXX_USE_CXX11_ABI=0", "-static-libstdc++"])
def throws(request, built):
    return built(
        f"throws{request.param}", lambda path: compile_native(FIXTURES / "throws.cpp", path, "-O1", request.param)
    )


@pytest.mark.parametrize(
    ("mode", "status", "expected"),
    [
        ("uncaught", 134, {"type": "std::runtime_error", "message": "bad magic number"}),
        ("rethrown", 134, {"type": "std::runtime_error", "message": "bad magic number"}),
        ("in_handler", 139, {"type": "std::runtime_error", "message": "bad magic number"}),
        ("mixed", 134, {"type": "demo::Mixed", "message": "layer 7 of 3"}),
        ("number", 134, {"type": "int", "message": None}),
        ("after_handler", 139, None),
    ],
)
def test_exception_in_flight(throws, mode, status, expected):
    assert caught(throws, mode, status=status)["exception"] == expected


def test_pickles_from_a_core_run_nothing(tmp_path):
    class Opener:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    assert load_records(pickle.dumps(Opener(), protocol=2)) == str(tmp_path / "ran")
    assert not (tmp_path / "ran").exists()
    with pytest.raises(Unreadable):
        load_records(pickle.dumps({1}, protocol=4))
