"""The released wheels, crashed for real."""

from crashtriage.signature.verdict import triage
from tests.support import (
    FIXTURES,
    POISONED_MALLOC,
    PYTHON,
    analysed,
    caught,
    crashtriage,
    functions,
    gdb_output,
    json_lines,
    latest_crash,
    masked_error_core,
    read,
)

MASKED_SIGNATURE = triage(
    read((FIXTURES / "pastes/001-gdb-ttrt-interpreter-callstack.txt").read_bytes())[0]
).signature.id


def test_interpreter_fault_from_run_live_core_and_paste(tmp_path):
    command = [PYTHON, FIXTURES / "interpreter_fault.py"]
    result = crashtriage("run", "--core", tmp_path / "core", "--report", tmp_path / "issue.md", "--", *command)
    assert (result.returncode, result.stdout) == (139, "")
    assert "SIGSEGV in at::native::add_kernel" in result.stderr
    assert "aten::add" in (tmp_path / "issue.md").read_text()
    first, live, core = latest_crash(), caught(*command, options=["--live"]), analysed(tmp_path / "core")
    assert live["count"] == 2
    for crash in (first, live, core):
        assert crash["signature"] == first["signature"]
        assert crash["node"]["source"].endswith("interpreter_fault.py:12:25")
        assert [tensor["shape"] for tensor in crash["node"]["tensors"]] == [[64], [64]]
        assert crash["python_frames"][0]["function"] == "export"
        assert crash["environment"]["versions"]["torch"].startswith("2.13")
    paste = gdb_output("-ex", "bt", PYTHON, tmp_path / "core")
    assert analysed("-", input=paste)["signature"] == first["signature"]


def test_operators_differ_and_threads_do_not(tmp_path):
    source = (FIXTURES / "interpreter_fault.py").read_text()
    variants = {
        "add": source,
        "sub": source.replace("activated + bias", "activated - bias"),
        "mul": source.replace("activated + bias", "activated * bias"),
    }
    variants["parallel"] = (
        source.replace("[:64]", "")
        .replace("ones(64)", "ones(1 << 18)")
        .replace("data_ptr()), 1 << 20", "data_ptr() + (3 << 18)), 1 << 18")
    )
    ids = {}
    for name, text in variants.items():
        (tmp_path / "model.py").write_text(text)
        ids[name] = caught(PYTHON, tmp_path / "model.py")["signature"]["id"]
    assert len({ids["add"], ids["sub"], ids["mul"]}) == 3
    assert ids["parallel"] == ids["add"]


def check_masked_error(python, tmp_path):
    core = masked_error_core(python, tmp_path / "core")
    for crash in (latest_crash(), analysed(core)):
        assert crash["exception"] == {
            "type": "c10::Error",
            "message": "mat1 and mat2 shapes cannot be multiplied (2x3 and 5x7)",
        }
        assert (crash["node"]["kind"], crash["node"]["source"].split("/")[-1]) == (
            "aten::matmul",
            "masked_error.py:12:15",
        )
        assert crash["node"]["call_chain"][0].startswith("score, called at")
        assert (crash["signature"]["id"], crash["known"][0]["certain"]) == (MASKED_SIGNATURE, True)
    assert "needs no issue" in crashtriage("report").stdout


def test_masked_error(tmp_path):
    check_masked_error(PYTHON, tmp_path)


def test_masked_error_on_both_abis(stack, tmp_path):
    check_masked_error(stack / "bin/python", tmp_path)


def test_segment_live_and_from_a_core(segment_driver, segment_core):
    for crash in (caught(*segment_driver, env=POISONED_MALLOC), analysed(segment_core)):
        segment = crash["segment"]
        assert (segment["id"], segment["target"], segment["input_count"], segment["output_count"]) == (
            182,
            "TensorRT",
            0,
            1,
        )
        (marked,) = [line for line in segment["ir"].splitlines() if line.endswith("<--- HERE")]
        assert "aten::add(%grid.1, %offsets.1" in marked
        assert crash["node"]["source"].endswith("segment_model.py:12:15")
        assert "must match the size" in crash["exception"]["message"]
        assert (crash["signature"]["id"], crash["activity"]["phase"]) == (MASKED_SIGNATURE, "shape analysis")


def test_node_under_the_converter(driver):
    crashtriage("run", "--", *driver("converter_driver"))
    crash = latest_crash()
    if crash["signal"] == "SIGABRT":
        assert "Unable to retrieve all node inputs" in crash["exception"]["message"]
    assert any("conversion::AddLayer" in (name or "") for name in functions(crash))
    assert (crash["node"]["kind"], crash["activity"]["phase"]) == ("aten::add", "conversion")


def test_tensorrt_freed_weights():
    crash = caught(PYTHON, FIXTURES / "tensorrt_freed_weights.py")
    assert crash["blame"]["module"].startswith("libtensorrt_rtx")
    assert (crash["component"], crash["activity"]["phase"]) == ("tensorrt", "myelin")
    # Under load, the main thread sometimes reaches the freed weights before the worker does.
    assert any(thread["python_frames"] for thread in (crash, *crash["other_threads"]))
    assert "trt.Weights" in crashtriage("report").stdout


def test_verbose_compile(tmp_path):
    script = tmp_path / "quiet.py"
    script.write_text((FIXTURES / "tensorrt_freed_weights.py").read_text().replace("Logger.VERBOSE", "Logger.ERROR"))
    crash = caught(PYTHON, script, options=["--verbose-compile"])
    assert crash["activity"]["phase"] == "myelin"
    assert list(crash["environment"]["injected"]) == ["PYTHONPATH", "CRASHTRIAGE_PATCHES"]


def test_a_healthy_build_is_no_crash(tmp_path):
    script = tmp_path / "healthy.py"
    script.write_text(
        (FIXTURES / "tensorrt_freed_weights.py")
        .read_text()
        .replace("(trt.float32, kernel.ctypes.data, kernel.size)", "(globals().setdefault('kept', kernel))")
    )
    result = crashtriage("run", "--", PYTHON, script)
    assert result.returncode == 0
    assert (
        json_lines("analyze", "--json", "-", input=result.stdout + result.stderr) == json_lines("list", "--json") == []
    )


def test_torchrun(tmp_path):
    script = tmp_path / "train.py"
    script.write_text("import ctypes, os, time\nif os.environ['RANK'] == '1': ctypes.string_at(8)\ntime.sleep(120)\n")
    launcher = [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    assert caught(*launcher, script, status=1)["process"]["rank"] == 1
    assert [row["count"] for row in json_lines("list", "--json")] == [1]


def test_dataloader_worker():
    script = (
        "import ctypes, torch; next(iter(torch.utils.data.DataLoader([8], num_workers=1, "
        "multiprocessing_context='fork', collate_fn=lambda batch: ctypes.string_at(batch[0]))))"
    )
    crash = caught(PYTHON, "-c", script, status=1)
    assert (crash["signal"], crash["fault"]["address"], crash["python_frames"][0]["function"]) == (
        "SIGSEGV",
        8,
        "string_at",
    )
    assert len(json_lines("list", "--json")) == 1
