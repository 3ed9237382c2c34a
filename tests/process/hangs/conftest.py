import pytest

from tests.process.hangs.programs import HANGS
from tests.support import PYTHON, compile_native


@pytest.fixture(scope="session")
def native(built):
    return built("hangs", lambda path: compile_native(HANGS / "native.cpp", path, "-g", "-O1", "-pthread", "-w"))


@pytest.fixture(scope="session")
def command_for(built, native):
    """The command of a shape in native.cpp or in programs.py."""
    library = built("hangs.so", lambda path: compile_native(HANGS / "native.cpp", path, "-g", "-shared", "-fPIC", "-w"))

    def command(shape):
        if f"def {shape}(" in (HANGS / "programs.py").read_text():
            return [PYTHON, HANGS / "programs.py", shape, library]
        return [native, shape]

    return command
