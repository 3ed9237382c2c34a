"""One crashing library, put in each kind of place."""

import shutil

import pytest

from crashtriage.model.crash import Crash, Process
from crashtriage.model.enums import Kind
from crashtriage.process.capture.own_code import _working_places
from tests.support import PYTHON, caught, compile_native

SOURCE = """\
namespace boxes {
float area(const float* box) { return box[2] - box[0]; }
}
extern "C" int count(const float* boxes) { return boxes::area(boxes) > 1; }
"""
CALL = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).count(None)"


@pytest.fixture
def crash_at(built, tmp_path):
    def make(path):
        path.with_name("boxes.cpp").write_text(SOURCE)
        compile_native(path.with_name("boxes.cpp"), path, "-g", "-shared", "-fPIC")

    def run(place, beside):
        library = tmp_path / place
        for name, text in {place: "", **beside}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        shutil.copy(built("libboxes.so", make), library)
        return caught(PYTHON, "-c", CALL, library)

    return run


@pytest.mark.parametrize("place", ["build/libboxes.so", ".cache/torch_extensions/py311_cpu/boxes/boxes.so"])
def test_what_the_user_built_is_theirs(crash_at, place):
    crash = crash_at(place, {})
    assert (crash["cause"]["owner"], crash["component"]) == ("user", "other")
    assert "boxes.cpp:2" in crash["cause"]["summary"]
    assert "null" in crash["next_steps"][0]
    assert not any("report" in step.lower() for step in crash["next_steps"])


NOT_THEIRS = {
    "venv/lib/python3.11/site-packages/boxes/libboxes.so": {},
    "target/boxes/libboxes.so": {"target/other-1.0.dist-info/RECORD": "boxes/libboxes.so,sha256=x,1\n"},
    "conda/lib/libboxes.so": {"conda/conda-meta/history": ""},
    "third_party/boxes/libboxes.so": {},
    "torchinductor_me/ab/kernel.so": {},
    f"my-cache/ab/c{'ab234' * 10}x.main.so": {},
    "pytorch/build/lib/libtorch_cpu.so": {},
    "torch_extensions/adam/adam.so": {
        "torch_extensions/adam/build.ninja": "build adam.o: compile /venv/lib/site-packages/speed/adam.cpp\n"
    },
}


@pytest.mark.parametrize(("place", "beside"), NOT_THEIRS.items(), ids=NOT_THEIRS)
def test_what_was_installed_or_generated_is_not(crash_at, place, beside):
    crash = crash_at(place, beside)
    assert crash["blame"]["function"] == "boxes::area"
    assert crash["cause"]["owner"] is None


@pytest.mark.parametrize(
    ("folder", "is_theirs"),
    [("/srv/project/build", True), ("/opt/server", False), ("/srv/tool-1.2/bin", False), ("/home/me/.tool", False)],
)
def test_a_program_is_not_theirs_just_because_they_ran_it(folder, is_theirs):
    crash = Crash(Kind.CRASH, process=Process(executable=f"{folder}/program", directory="/srv/models"))
    assert (folder in _working_places(crash, {})) == is_theirs
