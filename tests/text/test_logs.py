import io
import tracemalloc

import pytest

from crashtriage.signature.verdict import triage
from crashtriage.text.reader import read_text
from tests.support import FIXTURES, case_of, read

LOGS = FIXTURES / "logs"
SEGFAULT = "Segmentation fault (core dumped)\n"


def myelin_log(
    version="8201", names=("PRelu_0", "ReduceMean_1", "Greater_3"), operators=("PRelu", "ReduceMean", "Greater")
):
    parsed = "".join(
        f"[V] [TRT] Parsing node: {name} [{op}]\n[V] [TRT] Searching for input: c\n"
        for name, op in zip(names, operators, strict=True)
    )
    banner = f"&&&& RUNNING TensorRT.trtexec [TensorRT v{version}] # trtexec --onnx=m.onnx --verbose\n"
    return (
        f"{banner}{parsed}[V] [TRT] After Myelin optimization: 1 layers\n"
        f"[V] [TRT] ------ Timing Runner: {{ForeignNode[c...{names[-1]}]}} (Myelin)\n"
    )


@pytest.mark.parametrize("name", ["dynamo-healthy.log", "torchscript-healthy.log"])
def test_a_healthy_log_is_no_crash(name):
    assert read((LOGS / name).read_bytes()) == []


@pytest.mark.parametrize(
    ("name", "last", "phase"),
    [
        ("dynamo-healthy.log", "constant_folding:", "lowering"),
        ("dynamo-healthy.log", "Partitioning the graph", "partitioning"),
        ("dynamo-healthy.log", "Converting node /relu", "conversion"),
        ("dynamo-healthy.log", "After Myelin optimization", "graph passes"),
        ("dynamo-healthy.log", "Timing Runner", "myelin"),
        ("torchscript-healthy.log", "Performing shape analysis", "shape analysis"),
        ("torchscript-healthy.log", "Adding Layer", "conversion"),
    ],
)
def test_a_log_that_stops(name, last, phase):
    text = (LOGS / name).read_text()
    cut = text[: text.index("\n", text.index(last)) + 1]
    assert [(crash.kind, crash.activity.phase) for crash in read(cut) + read(cut + SEGFAULT)] == [
        ("incomplete", phase),
        ("crash", phase),
    ]


def test_a_real_crash_with_and_without_gdb():
    plain, under_gdb = (
        read((LOGS / name).read_bytes()) for name in ("torchscript-segfault.log", "torchscript-segfault-gdb.log")
    )
    assert [crash.activity.phase for crash in plain + under_gdb] == ["shape analysis"] * 2
    assert (plain[0].settings["min_block_size"], plain[0].python_frames[-1].function) == ("1", "<module>")


def test_fusions_are_flattened():
    (crash,) = read(
        "[TRT] [V] PointWiseFusion: Fusing PWN(PWN(/6/Add), (Unnamed Layer* 3) [Shuffle]) with PWN(Conv_1 + Relu_2)\n"
    )
    assert [[layer.op for layer in side] for side in crash.activity.layer_groups] == [
        ["Add", "Shuffle"],
        ["Conv", "Relu"],
    ]


def test_foreign_nodes_survive_renaming_and_match_only_their_own_bug():
    def conclusions(text):
        (crash,) = read(text + SEGFAULT)
        verdict = triage(crash)
        return verdict.signature.id, [(known.certain, known.version_note) for known in case_of(crash).diagnosis.known]

    signature, known = conclusions(myelin_log())
    assert known == [(True, "fixed in 8.4, you have 8.2.1")]
    assert conclusions(myelin_log(names=("act", "pool", "gate")))[0] == signature
    assert not conclusions(myelin_log("100001"))[1][0][0]
    other, known = conclusions(myelin_log(operators=("MatMul", "Softmax", "Add")))
    assert (other != signature, known) == (True, [])


def test_versions_come_from_the_text_alone():
    template = (
        "- **Torch-TensorRT Version (e.g. 1.0.0):** 1.5.0\n- PyTorch Version (e.g. 1.0):\n**NVIDIA GPU**: A10\n"
        "CUDA version:12.2\n"
    )
    environment = read(SEGFAULT + template)[0].environment
    assert (environment.versions, environment.gpu, environment.os) == (
        {"torch-tensorrt": "1.5.0", "cuda": "12.2"},
        "A10",
        None,
    )


class Generated(io.RawIOBase):
    def __init__(self, parts):
        self._parts, self._pending = iter(parts), b""

    def readable(self):
        return True

    def readinto(self, buffer):
        self._pending = self._pending or next(self._parts, b"")
        size = min(len(buffer), len(self._pending))
        buffer[:size], self._pending = self._pending[:size], self._pending[size:]
        return size


@pytest.mark.parametrize(
    "filler", [b"[V] [TRT] Tactic: 0x0000000000000001 Time: 0.5\n" * 2000, b"x" * 100_000], ids=["lines", "one line"]
)
def test_huge_logs_stream_and_keep_their_middle(filler):
    middle = (
        b"\n[W] [TRT] TensorRT was linked against cuDNN 8.6.0 but loaded cuDNN 8.1.0\n"
        b"[E] [TRT] 3: a layer was refused\n"
    )
    parts = [*[filler] * 1000, middle, *[filler] * 1000, ("\n" + myelin_log() + SEGFAULT).encode()]
    tracemalloc.start()
    (crash,) = read_text(io.BufferedReader(Generated(parts)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 << 20
    assert (crash.activity.phase, len(crash.environment.mismatches), len(crash.earlier_errors)) == ("myelin", 1, 1)


def test_a_crash_in_the_middle_of_a_huge_log():
    filler, trace = "step done\n" * 400_000, (FIXTURES / "pastes/001a-derived-release-wheel.txt").read_text()
    assert [len(crash.frames) for crash in read(filler + trace + filler)] == [8]
