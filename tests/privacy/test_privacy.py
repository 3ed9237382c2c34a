import pytest

from crashtriage.model.crash import Crash
from crashtriage.privacy.secrets import scrub
from tests.support import FIXTURES, PYTHON, SEGFAULT, crashtriage, latest_crash

TOKEN = "hf_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF"


def scrubbed(line):
    return scrub(Crash("crash", log_tail=[line])).log_tail[0]


@pytest.mark.parametrize(
    "line",
    [
        "https://anna:s3cr3t@example.org/model",
        "GET https://example.org/m?X-Amz-Signature=s3cr3t&x=1",
        "Authorization: Bearer s3cr3ts3cr3t",
        'config {"api_key": "s3cr3t value"}',
        "export AWS_SECRET_ACCESS_KEY=s3cr3t",
        "mysql --password s3cr3t",
        "DB_PASS='s3cr3t'",
        "curl -u anna:s3cr3t example.org",
        "loaded ghp_s3cr3ts3cr3ts3cr3ts3cr3t",
    ],
)
def test_secrets_go(line):
    assert "s3cr3t" not in scrubbed(line)


@pytest.mark.parametrize(
    "line",
    [
        "prim::Constant[value= 0.1870  0.1540 [ CUDAFloatType{2} ]]()",
        "prim::Constant[value={0.1870}]()",
        "got tensor([[0.1870, 2.5]], device='cuda:0')",
        " 0.1870  0.2 -1.5e-03  4.0",
        "  0.1870",
    ],
)
def test_tensor_values_go(line):
    assert "1870" not in scrubbed(line)


@pytest.mark.parametrize(
    "line",
    [
        "--max_tokens=512 --tokenizer gpt2 --min-block-size 3",
        "lowering pass: remove_detach",
        "weight of size [256, 512, 1, 1, 1] in TensorRT 8.6.1.6",
        "prim::Constant[value=[1, 1]]() after 0.25 seconds",
        "KeyError: 'bias' in torch::jit::Token::text",
    ],
)
def test_evidence_stays(line):
    assert scrubbed(line) == line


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
