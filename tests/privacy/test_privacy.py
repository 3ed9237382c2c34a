"""What reaches the store and the report, through the command line."""

from tests.support import FIXTURES, PYTHON, SEGFAULT, analysed, caught, crashtriage, latest_crash

TOKEN = "hf_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF"


def test_nothing_secret_reaches_the_store_or_the_report(store_home, tmp_path):
    script = f"import os, sys; print(os.environ['MY_SERVICE_KEY'], *sys.argv); {SEGFAULT}"
    environment = {
        "MY_SERVICE_KEY": "unlabelled-1",
        "PROJECT": "unlisted-2",
        "CUDA_VISIBLE_DEVICES": "3",
        "TORCH_HUB_TOKEN": "listed-3",
    }
    result = crashtriage(
        "run", "--", PYTHON, "-c", script, "--token", "spaced 4", "--db-password=joined-5", TOKEN, env=environment
    )
    assert "unlabelled-1" not in result.stderr
    written = "".join(path.read_text() for path in store_home.rglob("*.json")) + crashtriage("report").stdout
    assert [
        secret
        for secret in ("unlabelled-1", "unlisted-2", "listed-3", "spaced 4", "joined-5", TOKEN)
        if secret in written
    ] == []
    assert latest_crash()["environment"]["variables"]["CUDA_VISIBLE_DEVICES"] == "3"


def test_a_variable_changes_neither_an_enum_nor_an_id():
    script = "import ctypes; ctypes.memset(ctypes.pythonapi.Py_Initialize, 0, 1)"
    for name in ("AUTH_MODE", "DB_PASSWORD"):
        assert caught(PYTHON, "-c", script, env={name: "protected"})["fault"]["category"] == "protected"
    log = "demo: cache.cpp:7: void load(): Assertion `cache.warmed()' failed.\nAborted (core dumped)\n"
    environments = ({}, {"AUTH_MODE": "warmed"})
    assert len({analysed("-", input=log, env=env)["signature"]["id"] for env in environments} - {None}) == 1


def test_names_leave_the_report():
    script = (
        f"print('as mbrandt on gpu-node17, see /home/okafor/run and /scratch/okafor/x, 10.1.2.3:29500, "
        f"k@example.org'); {SEGFAULT}"
    )
    crashtriage("run", "--", PYTHON, "-c", script, env={"USER": "mbrandt", "HOSTNAME": "gpu-node17"})
    for report in (crashtriage("report").stdout, crashtriage("report", "--all").stdout):
        assert [name for name in ("mbrandt", "gpu-node17", "okafor", "10.1.2.3", "k@example") if name in report] == []


def test_weights_in_a_verbose_log(store_home):
    text = (FIXTURES / "logs/torchscript-segfault.log").read_text()
    crashtriage("analyze", "-", input=text[: text.index("DEBUG: [Torch-TensorRT] - Found 2 inputs")])
    written = "".join(path.read_text() for path in store_home.rglob("*.json"))
    assert "self.conv.bias" in written and "0.1540" not in written
