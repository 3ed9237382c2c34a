from pathlib import Path

import pytest

from tests.support import compile_native


@pytest.fixture(scope="session")
def behaviours(built):
    source = Path(__file__).with_name("behaviours.c")
    return built("behaviours", lambda path: compile_native(source, path, "-O1", "-pthread", "-w"))
