"""Secrets are made up while the tests run, so that no scanner takes one for real."""

import base64
import random
import string
import subprocess
import sys
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crashtriage.model.crash import Assertion, Crash, Environment, Fault, Frame, Node
from crashtriage.model.enums import FaultCategory, Kind
from crashtriage.privacy.secrets import Scrubber, scrub, scrub_text
from tests.support import FIXTURES

ALPHANUMERIC = string.ascii_letters + string.digits
WEAK = "s3cr3t"  # too short to be found by its look


def made_up(length, alphabet=ALPHANUMERIC, seed=0):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def log_of(*lines, variables=None, command=()):
    crash = Crash(Kind.CRASH, log_tail=list(lines), command=list(command))
    crash.environment.variables = variables or {}
    return scrub(crash).log_tail


def command_of(*arguments):
    return scrub(Crash(Kind.CRASH, command=list(arguments))).command


@pytest.mark.parametrize(
    "shape",
    [
        "https://anna:{}@example.org/model",
        "https://anna:ab/{}@example.org/model",
        "https://anna:a@{}@example.org/model",
        "GET https://example.org/m?X-Amz-Signature={}&x=1",
        "GET https://example.org/m?X-Goog-Signature={}",
        "GET https://example.org/m?Expires=1&Signature={}",
        "Authorization: Bearer {}",
        "Authorization: ApiKey {}",
        "X-Api-Key:{}",
        "Cookie: a=b; sessionid={}",
        'config {{"api_key": "two {} words"}}',
        '"secret_key" : "{}"',
        'token = b"{}"',
        "export AWS_SECRET_ACCESS_KEY={}",
        "SECRET_KEY_BASE={}",
        "DB_PASS='{}'",
        "mysql --password {}",
        "serve --token-value {}",
        "curl -u anna:{} example.org",
        "docker login -u me -p {}",
        "wandb login {}",
        "loaded ghp_{0}{0}{0}",
        "loaded hf_oauth_{0}{0}{0}",
        "loaded ghs_1234_eyJ{0}{0}.{0}{0}.{0}",
    ],
)
def test_a_secret_goes(shape):
    assert WEAK not in log_of(shape.format(WEAK))[0]


LABEL_WORDS = ["password", "passwd", "passphrase", "secret", "token", "api key", "access key", "secret key base"]
STYLES = [
    lambda words: "_".join(words).upper(),
    "_".join,
    "-".join,
    lambda words: "-".join(words).title(),
    lambda words: words[0] + "".join(map(str.title, words[1:])),
]
labels = st.builds(
    lambda owner, label, suffix, style: style(f"{owner} {label} {suffix}".split()),
    st.sampled_from(["", "db", "hf", "x", "my service", "s3", "registry"]),
    st.sampled_from(LABEL_WORDS),
    st.sampled_from(["", "value", "2", "prod"]),
    st.sampled_from(STYLES),
)
PAIRS = [
    *("{}={}", "{} = {}", "{}: {}", "{}:{}", "{}\t:  {}", "{} => '{}'", "--{} {}", "--{}={}", '{}="{}"', "{} = b'{}'"),
    *(
        '"{}": "{}"',
        '"{}" : "{}"',
        r"\"{}\":\"{}\"",
        "env['{}'] = '{}'",
        "('{}', '{}')",
        "<{0}>{1}</{0}>",
        "?{}={}&a=1",
    ),
]
values = st.text(ALPHANUMERIC + "!@#%^*+/._-", min_size=4, max_size=40).map("Q{}z".format)


@given(labels, st.sampled_from(PAIRS), values, st.sampled_from(["", "[rank0]: ", "+ run "]))
def test_any_labelled_value_goes_and_its_line_stays(label, pair, value, prefix):
    (line,) = log_of(f"{prefix}{pair.format(label, value)} then it failed")
    assert line == f"{prefix}{pair.format(label, '<redacted>')} then it failed"
    assert log_of(line) == [line]


@given(labels, values, st.sampled_from(["{}", "{}\n", " {}\r\n", "first line\n{}", '{{"private_key": "{}"}}']))
def test_a_variables_value_goes_wherever_it_is_printed(label, value, layout):
    assert log_of(f"got {value} here", variables={label: layout.format(value)}) == ["got <redacted> here"]


@given(labels, values, st.sampled_from(["", " and more", "&x=1", "'"]))
def test_an_options_value_goes_whole(label, value, rest):
    assert command_of("tool", f"--{label}", value + rest, "-v") == ["tool", f"--{label}", "<redacted>", "-v"]
    assert command_of("tool", f"--{label}={value}{rest}", "-v") == ["tool", f"--{label}=<redacted>", "-v"]


@pytest.mark.parametrize(
    "alphabet", [ALPHANUMERIC, ALPHANUMERIC + "+/", ALPHANUMERIC + "-_", string.ascii_lowercase + string.digits]
)
def test_nearly_every_unlabelled_random_token_goes(alphabet):
    tokens = [made_up(32 + seed % 40, alphabet, seed) for seed in range(500)]
    missed = [token for token in tokens if token[8:20] in scrub_text(f"using {token} now")]
    assert len(missed) <= 5


def test_a_vendors_format_goes_even_where_a_random_name_would_stay():
    assert scrub_text(f"read /run/keys/{made_up(24)}") == f"read /run/keys/{made_up(24)}"
    assert made_up(24) not in scrub_text("read /run/keys/" + "_".join(["sk", "live", made_up(24)]))


def test_hexadecimal_stays_only_where_something_says_that_it_is_a_hash():
    digits = made_up(40, "0123456789abcdef")
    assert digits not in scrub_text(f"API key for this project -> {digits}")
    assert command_of("train", "--wandb", digits) == ["train", "--wandb", "<redacted>"]
    assert command_of("git", "checkout", digits) == ["git", "checkout", digits]
    for line in ("login fixed in commit {}", "{}  model.onnx", "torch@{}", "pulled {} into the cache"):
        assert digits in scrub_text(line.format(digits))


def test_commands_keep_all_but_the_secret():
    assert command_of("docker", "login", "-p", "a b", "host") == ["docker", "login", "-p", "<redacted>", "host"]
    assert command_of("curl", "-H", "Cookie: a=b", "url") == ["curl", "-H", "Cookie: <redacted>", "url"]
    assert command_of("sh", "-c", f"TOKEN={WEAK} ./job") == ["sh", "-c", "TOKEN=<redacted> ./job"]
    innocent = ["docker", "run", "-u", "1000:1000", "-p", "80:80", "--use-auth-token", "--key-file", "a.pem"]
    assert command_of(*innocent) == innocent


def test_a_secret_that_is_labelled_once_goes_everywhere():
    assert log_of(f"sent {WEAK}", command=["wandb", "login", WEAK]) == ["sent <redacted>"]
    assert log_of(f"password={WEAK}", f"sent {WEAK}")[1] == "sent <redacted>"
    assert log_of("sent a%2Fb%20cde", variables={"GPG_PASSPHRASE": "a/b cde"}) == ["sent <redacted>"]


@pytest.mark.parametrize("kept", [slice(None), slice(2, None), slice(None, -1)])
def test_a_private_key_goes_to_its_last_line(kept):
    body = base64.encodebytes(random.Random(0).randbytes(120)).decode().split()
    block = [" ".join(["-----BEGIN", "PRIVATE", "KEY-----"]), *body, "-----END PRIVATE KEY-----"]
    cleaned = "\n".join(log_of(*block[kept], "it failed here"))
    assert [line for line in body if line in cleaned] == []
    assert cleaned.endswith("it failed here")


@pytest.mark.parametrize(
    ("name", "value"),
    [("MAX_TOKENS", "131072"), ("AUTH_MODE", "protected"), ("USE_AUTH_TOKEN", "enabled"), ("PAD_TOKEN_ID", "131072")],
)
def test_a_setting_is_no_secret(name, value):
    line = f"shape [1, {value}] is invalid"
    assert log_of(line, variables={name: value}) == [line]


def test_enums_and_symbols_are_never_changed():
    crash = Crash(
        Kind.CRASH,
        fault=Fault(category=FaultCategory.PROTECTED),
        frames=[Frame("demo::protected()")],
        node=Node("demo::protected"),
        assertion=Assertion("it is protected"),
        environment=Environment(variables={"DB_PASSWORD": "protected"}),
    )
    scrubber = Scrubber(crash)
    cleaned = scrubber.crash()
    assert (cleaned.fault, cleaned.frames, cleaned.node) == (crash.fault, crash.frames, crash.node)
    assert (cleaned.assertion.text, scrubber.text("title: protected")) == ("it is <redacted>", "title: <redacted>")
    assert crash.assertion.text == "it is protected"


def test_a_new_field_is_scrubbed_by_default():
    @dataclass
    class Grown(Crash):
        function: str = f"password={WEAK}"

    assert scrub(Grown(Kind.CRASH)).function == "password=<redacted>"


def test_no_line_of_a_real_trace_or_log_is_taken_for_a_secret():
    paths = [*FIXTURES.glob("pastes/*.txt"), *FIXTURES.glob("logs/*.log")]
    lines = {line for path in paths for line in path.read_text(errors="replace").splitlines()}
    assert len(lines) > 1000
    assert [line for line in lines if scrub_text(line) != line] == []


def test_an_ordinary_crash_does_not_pay_for_importing_the_library():
    line = f"/tmp/torchinductor_a/xy/c{made_up(51, 'abcdefghijklmnopqrstuvwxyz234567')}.so /{made_up(40, '0123abcdef')}"
    script = f"import sys, crashtriage.privacy.secrets as s; s.scrub_text({line!r}); print(*sys.modules)"
    assert "detect_secrets" not in subprocess.check_output([sys.executable, "-c", script], text=True)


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
    assert "1870" not in log_of(line)[0]


@pytest.mark.parametrize(
    "line",
    [
        "--max_tokens=512 --tokenizer gpt2 --min-block-size 3",
        "lowering pass: remove_detach",
        "weight of size [256, 512, 1, 1, 1] in TensorRT 8.6.1.6",
        "prim::Constant[value=[1, 1]]() after 0.25 seconds",
        "KeyError: 'bias' in torch::jit::Token::text",
        "#0 raise (sig=sig@entry=6) in load_session (private_key=0x8245a20)",
        "login(token=token, password=os.environ['PASSWORD'])",
    ],
)
def test_evidence_stays(line):
    assert log_of(line) == [line]
