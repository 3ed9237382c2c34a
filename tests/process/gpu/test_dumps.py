"""`run --gpu` and `--live`, on real processes with a stand-in for the driver."""

import json

import pytest

import crashtriage as package
from tests.support import PYTHON, SEGFAULT, caught, crashtriage, json_lines

PRINT_SETTINGS = "import json, os; print(json.dumps({k: v for k, v in os.environ.items() if k.startswith('CUDA_')}))"


def only_crash():
    (row,) = json_lines("list", "--json")
    assert row["count"] == 1
    return json_lines("show", "--json")[0]


def test_one_record_names_the_kernel_and_its_launch(faulting_script, tmp_path):
    result = crashtriage("run", "--gpu", "--", PYTHON, faulting_script)
    assert result.returncode == 134
    assert "GPU fault: illegal memory access in kernel scatter_rows" in result.stderr
    assert "Launched at  model.py:3" in result.stderr and "libcuda" not in result.stderr
    assert only_crash()["gpu"]["source"].endswith("kernel_fault.py:11")
    assert not list((tmp_path / "temporary").iterdir())


def test_a_launch_that_raises_before_the_driver_aborts(faulting_script, tmp_path):
    done = tmp_path / "done"
    waits = f"import atexit, time; atexit.register(lambda: (open({str(done)!r}, 'w'), time.sleep(60))); "
    faulting_script.write_text(waits + faulting_script.read_text())
    for blocking, expected in (("1", f"{faulting_script}:4"), ("0", None)):
        done.unlink(missing_ok=True)
        settings = {"STAND_IN_RETURNS_FIRST": str(done), "CUDA_LAUNCH_BLOCKING": blocking}
        crash = caught(PYTHON, faulting_script, options=["--gpu"], status=134, env=settings)
        assert (crash["gpu"]["kernel"], crash["gpu"]["launched_at"]) == ("scatter_rows", expected)


def test_a_child_whose_parent_succeeds(faulting_script):
    assert crashtriage("run", "--gpu", "--", "sh", "-c", f"{PYTHON} {faulting_script}; true").returncode == 0
    assert only_crash()["gpu"]["launched_at"].endswith("model.py:3")


def test_without_tracing_the_dump_is_still_read(faulting_script):
    for ending in ("true", "exit 3"):
        command = f"ulimit -c 0; {PYTHON} {faulting_script}; {ending}"
        (record,) = package.run(["sh", "-c", command], gpu=True, trace=False)
        assert record.gpu.kernel == "scatter_rows"


def test_from_python(faulting_script):
    records = package.run([PYTHON, faulting_script], gpu=True)
    assert records.status == 134 and [record.gpu.kernel for record in records] == ["scatter_rows"]


def test_the_users_settings_win_and_their_dump_stays(faulting_script, tmp_path):
    settings = {"CUDA_COREDUMP_FILE": "mine.%p", "CUDA_LAUNCH_BLOCKING": "0"}
    crashtriage("run", "--gpu", "--", PYTHON, faulting_script, env=settings, cwd=tmp_path)
    crash = only_crash()
    assert crash["gpu"]["kernel"] == "scatter_rows" and crash["gpu"]["launched_at"] is None
    assert settings.keys().isdisjoint(crash["environment"]["injected"])
    assert (tmp_path / f"mine.{crash['process']['pid']}").exists()


def test_only_gpu_adds_settings_and_never_skips_the_abort():
    plain, with_gpu = (
        json.loads(crashtriage("run", *options, "--", PYTHON, "-c", PRINT_SETTINGS).stdout)
        for options in ([], ["--gpu"])
    )
    assert "CUDA_ENABLE_COREDUMP_ON_EXCEPTION" not in plain and with_gpu["CUDA_ENABLE_COREDUMP_ON_EXCEPTION"] == "1"
    assert "skip_abort" not in with_gpu["CUDA_COREDUMP_GENERATION_FLAGS"]


def test_plain_run_gives_the_command_that_finds_the_kernel(faulting_script):
    crash = caught(PYTHON, faulting_script, status=1)
    assert crash["signature"]["id"] is None and "crashtriage run --gpu -- " in crash["next_steps"][0]
    assert "model.py" in crash["next_steps"][0]


def test_an_unreadable_dump_is_still_a_gpu_fault(faulting_script):
    crashtriage("run", "--gpu", "--", PYTHON, faulting_script, env={"CRASHTRIAGE_CUDA_GDB": "/absent"})
    crash = json_lines("show", "--json")[0]
    assert crash["signature"]["id"] is None and "needs cuda-gdb" in " ".join(crash["notes"])


def test_a_crash_on_the_cpu_stays_one():
    for program in (SEGFAULT, "import os; os.abort()"):
        (record,) = package.run([PYTHON, "-c", program], gpu=True)
        assert record.gpu is None and record.signature.id


def test_live_never_lets_a_faulted_program_continue(tmp_path):
    """The real gdb, but it reports SIGUSR1 as cuda-gdb does a failed assertion."""
    gdb = tmp_path / "gdb"
    gdb.write_text('#!/bin/sh\ngdb "$@" | sed -u \'s/signal-name="SIGUSR1"/signal-name="CUDA_EXCEPTION_12"/\'\n')
    gdb.chmod(0o755)
    program = (
        "import signal; signal.signal(signal.SIGUSR1, print); signal.raise_signal(signal.SIGUSR1); print('garbage')"
    )
    result = crashtriage("run", "--live", "--", PYTHON, "-c", program, env={"CRASHTRIAGE_GDB": str(gdb)})
    assert (result.returncode, result.stdout) == (1, "")
    assert only_crash()["gpu"]["error"] == "device-side assert"


@pytest.mark.parametrize(
    ("error", "status"), [("717 (CUDA_ERROR_INVALID_ADDRESS_SPACE)", 1), ("201 (CUDA_ERROR_X)", 137)]
)
def test_live_when_cuda_gdb_kills_the_program_without_stopping(tmp_path, error, status):
    warning = f'~"warning: Cuda Driver error detected: Returning {error} from cuMemcpyDtoHAsync_v2"'
    gdb = tmp_path / "gdb"
    gdb.write_text(f"#!/bin/sh\ngdb \"$@\" | sed -u '/^\\*running/a {warning}'\n")
    gdb.chmod(0o755)
    crash = caught(
        "sh", "-c", "sleep 1; kill -9 $$", options=["--live"], status=status, env={"CRASHTRIAGE_GDB": str(gdb)}
    )
    assert (crash["gpu"] or {}).get("error") == ("illegal memory access" if status == 1 else None)
