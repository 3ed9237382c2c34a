import onnx
import pytest

from tests.support import FIXTURES, compile_native, crashtriage


@pytest.fixture
def compiler(built):
    return built("stand_in", lambda path: compile_native(FIXTURES / "stand_in_compiler.c", path, "-O1"))


@pytest.fixture
def reduce(tmp_path, compiler):
    def run(model, *command, options=(), **saving):
        onnx.save(model, tmp_path / "model.onnx", **saving)
        before = (tmp_path / "model.onnx").read_bytes()
        result = crashtriage(
            "reduce",
            "model.onnx",
            "--output",
            "out/small.onnx",
            *options,
            "--",
            *(command or [compiler, "{}"]),
            cwd=tmp_path,
        )
        assert (tmp_path / "model.onnx").read_bytes() == before
        return result

    return run
