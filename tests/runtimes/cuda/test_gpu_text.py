"""GPU faults in text. The logs are real output, some of it cut short."""

import io
import tracemalloc
from collections import defaultdict

import pytest

from crashtriage.report.markdown import issue_text
from crashtriage.text.reader import read_text
from tests.support import FIXTURES, PYTHON, case_of, caught, crashtriage, read

EXAMPLES = FIXTURES / "examples/cuda"
LATE = ("kernel_fault.log", "inductor_fault.log", "engine_fault.log", "watchdog.txt", "destructor.txt")
FAULTS = (
    "row_sums", "kernel_fault", "engine_fault", "inductor_fault", "device_assert", "template-assert", "callee",
    "inlined", "trap", "misaligned", "sin", "mul", "sum", "index_put", "gather", "class-label",
    "compiled-index", "probability", "recursion", "thrust",
)  # fmt: skip


def text_of(name):
    return (EXAMPLES / f"gpu-{name}").read_text()


def one(text):
    (crash,) = read(text)
    return case_of(crash)


def test_each_fault_has_one_id_in_all_its_forms_and_no_other_has_it():
    ids = defaultdict(set)
    for fault in FAULTS:
        for path in EXAMPLES.glob(f"gpu-{fault}[.-]*"):
            if path.name.removeprefix("gpu-") not in LATE:
                ids[fault].add(one(path.read_bytes()).verdict.signature.id)
    assert {fault: len(found - {None}) + len(found) for fault, found in ids.items()} == dict.fromkeys(FAULTS, 2)
    assert len(set.union(*ids.values())) == len(FAULTS)


@pytest.mark.parametrize("name", [*LATE, "watchdog-after-launch-error.txt", "xid-mmu-fault.txt"])
def test_a_late_error_blames_nobody(name):
    case = one(text_of(name))
    assert case.crash.gpu.error == "illegal memory access" and case.crash.node is None
    assert (case.verdict.signature.id, case.verdict.blame.function, case.verdict.blame.module) == (None, None, None)
    assert "earlier kernel" in case.diagnosis.cause.summary and "run --gpu" in case.diagnosis.steps[0]


@pytest.mark.parametrize(
    "line",
    [
        "RuntimeError: CUDA error: out of memory",
        "RuntimeError: CUDA error: no kernel image is available for execution on the device",
        "RuntimeError: CUDA error: invalid configuration argument",
        "RuntimeError: CUDA error: CUDA driver version is insufficient for CUDA runtime version",
        "RuntimeError: CUDA error: too many resources requested for launch",
        "RuntimeError: Error 700 while reading the data set",
        "error: load of misaligned address 0x7ffd for type 'int'",
        "I keep getting CUDA error: an illegal memory access was encountered, any ideas?",
        "tests/test_errors.py::test_message[CUDA error: an illegal memory access was encountered] PASSED",
        "    if (error == cudaErrorIllegalAddress) return;",
        "NVRM: Xid (PCI:0000:0a:00): 45, pid='<unknown>', name=<unknown>, Ch 00000008",
        "========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors",
        "[Switching focus to CUDA kernel 0, grid 1]\n\nThread 1 hit Breakpoint 1, f<<<(1,1,1),(1,1,1)>>> () at a.cu:3",
    ],
)
def test_what_is_no_gpu_fault(line):
    assert not any(crash.gpu for crash in read(line))


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("inductor_fault-cuda-gdb.log", ".py:36"),  # the top frame is at line 37
        ("inlined-cuda-gdb.log", "kinds.cu:6"),
        ("old-sanitizer.txt", "fused_moe.py:175"),
        ("class-label.txt", "Loss.cu:250"),
    ],
)
def test_the_line_of_the_fault(name, source):
    assert one(text_of(name)).crash.gpu.source.endswith(source)


def test_generated_kernels_give_their_operators_and_keep_their_id_when_rebuilt():
    for name, operators, old, new in [
        ("engine_fault", "Silu", "0x8d1588a2", "0x00000001"),
        ("inductor_fault", "mul, sin, sum", "sum_0", "sum_17"),
    ]:
        text = text_of(f"{name}-cuda-gdb.log")
        case = one(text)
        assert case.crash.node.kind == operators and case.crash.node.name == case.crash.gpu.kernel
        assert one(text.replace(old, new)).verdict.signature.id == case.verdict.signature.id


@pytest.mark.parametrize("kernel", ["triton_", "triton__0d1d2de", "at::native::vectorized_elementwise_kernel"])
def test_a_name_that_many_kernels_share_gives_no_id(kernel):
    case = one(text_of("kernel_fault-cuda-gdb.log").replace("scatter_rows", kernel))
    assert case.crash.gpu.kernel == kernel and case.verdict.signature.id is None


@pytest.mark.parametrize(
    ("site", "expression", "kernel", "component"),
    [
        (r"C:\b\ATen\native\cuda\IndexKernel.cu:92", '"index out of bounds"', "index_elementwise_kernel", "torch"),
        ("unknown:0: unknown", "index out of bounds: 0 <= tmp4 < 9", None, "torch-inductor"),
        ("<frozen importlib>:883: _call_with_frames_removed", "index out of bounds: tmp1 < 9", None, "torch-inductor"),
    ],
)
def test_assertions_that_name_no_function(site, expression, kernel, component):
    case = one(f"{site}: block: [0,0,0], thread: [1,0,0] Assertion `{expression}` failed.")
    assert case.crash.gpu.kernel == (kernel and f"at::native::{kernel}")
    assert case.verdict.component == component and case.verdict.signature.id


def test_the_users_own_asynchronous_checks_do_not_merge():
    line = (
        "ATen/native/cuda/TensorCompare.cu:1: _assert_async_cuda_kernel: block: [0], thread: [0] Assertion `{}` failed."
    )
    assert len({one(line.format(check)).verdict.signature.id for check in ("no NaN", "mask is empty")} - {None}) == 2


def test_a_librarys_generic_kernel_is_told_apart_by_the_users_functor():
    assert one(text_of("thrust-sanitizer.log")).crash.gpu.kernel == "cub::detail::for_each::static_kernel<Poke>"


def test_a_wrapped_kernel_name():
    whole = text_of("callee-sanitizer.log")
    assert one(whole.replace("blur<fl", "blur<fl\n")).crash.gpu == one(whole).crash.gpu


def test_an_error_known_only_by_its_number():
    line = "[E] [runner.cpp::execute::718] Error Code 1: Myelin (Final synchronize failed ({}))"
    assert one(line.format(700)).crash.gpu.error == "illegal memory access"
    assert one(line.format(701)).crash.gpu is None


def test_the_sanitizer_gives_the_launching_line():
    assert one(text_of("kernel_fault-sanitizer.log")).crash.gpu.launched_at == "kernel_fault.py:15"
    assert one(text_of("inductor_fault-sanitizer.log")).crash.gpu.launched_at == "inductor_fault.py:6"


def test_the_kernel_wins_over_the_bystander_in_either_order():
    bystander, fault = text_of("watchdog.txt"), text_of("row_sums-coredump.log")
    for text in (bystander + fault, fault + bystander):
        assert one(text).verdict.blame.function == "row_sums"


def test_other_failures_in_the_same_log_stay_apart():
    segfault = (FIXTURES / "pastes/003-gdb-ttrt-omp-clone.txt").read_text()
    crashes = read(text_of("row_sums-cuda-gdb.log") + text_of("kernel_fault-cuda-gdb.log") + segfault)
    assert [crash.gpu and crash.gpu.kernel for crash in crashes] == ["row_sums", "scatter_rows", None]


def test_prefixes_and_line_endings_change_nothing():
    for name in ("device_assert.log", "kernel_fault-sanitizer.log", "row_sums-coredump.log", "callee-cuda-gdb.log"):
        text = text_of(name)
        mangled = "".join(f"2027-01-04T10:00:00.1Z [rank3]: \x1b[31m{line}\x1b[0m\r\n" for line in text.splitlines())
        assert one(mangled).crash.gpu == one(text).crash.gpu


def test_a_flood_of_assertions_is_one_and_takes_little_memory():
    log = text_of("device_assert.log")
    stream = io.BytesIO((log.partition("\n")[0] + "\n").encode() * 200_000 + log.encode())
    one(log)  # imports
    tracemalloc.start()
    (crash,) = read_text(stream)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "indexSelectSmallIndex" in crash.gpu.kernel and not crash.notes
    assert peak < len(stream.getvalue()) // 2


def test_an_abort_after_a_printed_error_is_that_error():
    program = "import os; print('CUDA error: misaligned address', flush=True); print('x\\n' * {}); os.abort()"
    late, own = (caught(PYTHON, "-c", program.format(lines), status=134) for lines in (0, 50))
    assert late["gpu"]["error"] == "misaligned address" and late["signature"]["id"] is None
    assert own["gpu"] is None


def test_the_views_keep_the_cause_apart_from_the_line_that_noticed():
    view = crashtriage("analyze", EXAMPLES / "gpu-kernel_fault.log").stdout
    assert view.startswith("GPU fault: illegal memory access in an earlier kernel")
    assert "Noticed at   kernel_fault.py:18" in view and "Called from" not in view
    view = crashtriage("analyze", EXAMPLES / "gpu-device_assert.log").stdout
    assert view.count("device_assert.py:8") == 1 and "Noticed at   device_assert.py:8" in view
    text = issue_text(one(text_of("kernel_fault-sanitizer.log")))
    assert "in kernel `scatter_rows`" in text and "**Launched at:** `kernel_fault.py:15`" in text
