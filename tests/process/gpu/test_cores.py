"""GPU cores, against what the real cuda-gdb answered for real ones."""

import lzma

import pytest

from tests.support import FIXTURES, PYTHON, analysed, case_of, crashtriage, json_lines, read

EXAMPLES = FIXTURES / "examples/cuda"
ILLEGAL = "illegal memory access"


@pytest.mark.parametrize(
    ("name", "error", "kernel", "source", "same_as"),
    [
        ("row_sums", ILLEGAL, "row_sums", "row_sums.cu:6", "sanitizer"),
        ("kernel_fault", ILLEGAL, "scatter_rows", "kernel_fault.py:11", "sanitizer"),
        ("engine_fault", ILLEGAL, "__myl_Silu_0x", None, "sanitizer"),
        ("device_assert", "device-side assert", "at::native::indexSelectSmallIndex", None, "coredump"),
        ("template-assert", "device-side assert", "geometry::check_range", "kinds.cu:8", "sanitizer"),
        ("callee", ILLEGAL, "geometry::blur", "kinds.cu:5", "sanitizer"),
        ("inlined", ILLEGAL, "geometry::sharpen", "kinds.cu:6", "sanitizer"),
        ("trap", "trap", "give_up", "kinds.cu:18", "sanitizer"),
        ("misaligned", "misaligned address", "unaligned", "kinds.cu:17", "sanitizer"),
        ("sin", ILLEGAL, "at::native::vectorized_elementwise_kernel<sin_kernel_cuda>", None, "coredump"),
    ],
)
def test_a_core_gives_the_fault_and_the_id_of_its_text(dump, replay, name, error, kernel, source, same_as):
    replay(name)
    crash = analysed(dump)
    assert crash["gpu"]["error"] == error and crash["gpu"]["kernel"].startswith(kernel)
    assert crash["gpu"]["source"] == (source and f"/srv/app/{source}")
    assert crash["environment"]["versions"]["driver"] == "580.178" and "NVIDIA H" in crash["environment"]["gpu"]
    (printed,) = read((EXAMPLES / f"gpu-{name}-{same_as}.log").read_bytes())
    assert crash["signature"]["id"] == case_of(printed).verdict.signature.id is not None


@pytest.mark.parametrize("dump", [0], indirect=True)
def test_a_kernel_that_had_ended_is_not_guessed(dump):
    crash = analysed(dump, env={"CRASHTRIAGE_CUDA_GDB": "/absent/cuda-gdb"})
    assert (crash["gpu"]["error"], crash["gpu"]["kernel"], crash["signature"]["id"]) == (ILLEGAL, None, None)
    assert "compute-sanitizer" in crash["next_steps"][0]


def test_a_packed_copy_is_the_same_crash(dump, replay, tmp_path):
    replay("row_sums")
    (tmp_path / "packed").write_bytes(lzma.compress(dump.read_bytes()))
    assert analysed(dump)["id"] == analysed(tmp_path / "packed")["id"]


def test_the_programs_log_adds_its_assertion(dump, replay):
    replay("device_assert")
    crash = analysed(dump, "--log", EXAMPLES / "gpu-device_assert.log")
    assert crash["gpu"]["source"].endswith("Indexing.cu:1515")


def test_a_cut_core_costs_only_itself(dump, replay, tmp_path):
    replay("row_sums")
    cuts = [tmp_path / f"cut-{size}" for size in (20, 64, 200, dump.stat().st_size - 1)]
    for cut in cuts:
        cut.write_bytes(dump.read_bytes()[: int(cut.name[4:])])
    result = crashtriage("analyze", *cuts, dump)
    assert result.returncode == 1 and result.stderr.count("GPU core that is cut short") == len(cuts)
    assert "row_sums" in result.stdout


@pytest.mark.parametrize(
    ("program", "advice"), [("/absent/cuda-gdb", "conda install -c conda-forge cuda-gdb"), ("gdb", "at least as new")]
)
def test_without_a_cuda_gdb_that_reads_it(dump, program, advice):
    result = crashtriage("analyze", dump, env={"CRASHTRIAGE_CUDA_GDB": program})
    assert result.returncode == 1 and advice in result.stderr and "Traceback" not in result.stderr


def test_doctor_only_notes_a_missing_cuda_gdb():
    result = crashtriage("doctor", env={"CRASHTRIAGE_CUDA_GDB": "/absent/cuda-gdb"})
    assert result.returncode == 0 and "note    cuda-gdb  not found" in result.stdout


def test_the_two_cores_of_one_fault_make_one_record(faulting_script, dump, tmp_path):
    core = tmp_path / "core"
    home = {"CRASHTRIAGE_HOME": str(tmp_path / "other-store")}
    crashtriage("run", "--gpu", "--core", core, "--", PYTHON, faulting_script, env=home)
    both = analysed(f"{core}.gpu", core)
    assert both["gpu"]["kernel"] == "scatter_rows" and both["gpu"]["launched_at"].endswith("model.py:3")
    assert len(json_lines("list", "--json")) == 1

    alone, of_another_process = json_lines("analyze", "--json", core, dump)
    assert alone["signature"]["id"] is None and alone["gpu"]["kernel"] is None
    assert of_another_process["gpu"]["launched_at"] is None
