import fcntl
import os
import subprocess

import pytest
from hypothesis import settings

from tests.support import FIXTURES, POISONED_MALLOC, STACKS, compile_native, own_core

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def store_home(tmp_path_factory, monkeypatch):
    """Each test has a store of its own."""
    home = tmp_path_factory.mktemp("home") / "store"
    monkeypatch.setenv("CRASHTRIAGE_HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    monkeypatch.delenv("COLUMNS", raising=False)
    return home


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Makes a file once for the whole run, also among xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base

    def once(name, make):
        path = folder / name
        with open(folder / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                make(path)
        return path

    return once


@pytest.fixture(scope="session")
def faults(built):
    return built("faults", lambda path: compile_native(FIXTURES / "faults.c", path, "-O1", "-pthread", "-w"))


@pytest.fixture(scope="session")
def null_core(built, faults):
    return built("null.core", lambda path: own_core([faults, "buffered"], path))


@pytest.fixture(scope="session", params=["new-abi", "old-abi"])
def stack(request):
    """A virtual environment with torch and Torch-TensorRT."""
    assert (STACKS / request.param).is_dir(), "run scripts/test, which installs the Torch-TensorRT stacks"
    return STACKS / request.param


@pytest.fixture(scope="session")
def driver(built, stack):
    """Gives the command line of a driver that is linked against the stack's released libraries."""

    def run(*command):
        subprocess.run(command, check=True, capture_output=True)

    def command(name, *flags):
        model = built(f"{stack.name}.ts", lambda path: run(stack / "bin/python", FIXTURES / "segment_model.py", path))
        source = FIXTURES / f"{name}.cpp"
        return [
            built(f"{name}-{stack.name}", lambda path: run(FIXTURES / "build_driver", stack, source, path, *flags)),
            model,
        ]

    return command


@pytest.fixture(scope="session")
def segment_driver(driver):
    return [*driver("segment_driver", "-g", "-O0"), "182"]


@pytest.fixture(scope="session")
def segment_core(built, stack, segment_driver):
    return built(f"{stack.name}.core", lambda path: own_core(segment_driver, path, POISONED_MALLOC))
