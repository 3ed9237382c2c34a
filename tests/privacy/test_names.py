import subprocess
from dataclasses import dataclass

import pytest

from crashtriage.model.case import Blame, Case, Diagnosis, Signature, Verdict
from crashtriage.model.crash import Cause, Crash, Environment, Frame
from crashtriage.model.enums import Component, Kind
from crashtriage.privacy.names import anonymised


@dataclass
class Advised(Case):
    remark: str = ""  # a field that `anonymised` has never heard of


def hidden(crash, **conclusions):
    return anonymised(Advised(crash, Verdict(Signature(None, "a title"), Component.OTHER, Blame()), **conclusions))


def hidden_line(line):
    return hidden(Crash(Kind.CRASH, log_tail=[line])).crash.log_tail[0]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("/lustre/projects/ml/users/okafor/m.onnx", "/lustre/projects/ml/users/<name>/m.onnx"),
        ("/tmp/torchinductor_okafor/a.py and /scratch/okafor", "/tmp/torchinductor_<name>/a.py and /scratch/<name>"),
        ("/scratch/k.okafor/m.onnx in /gpfs/work/lind", "/scratch/<name>/m.onnx in /gpfs/work/<name>"),
        ("/scratch/bert/m.onnx, a bert model", "/scratch/<name>/m.onnx, a bert model"),
        ("/a/b/c/d/e/home/okafor/m.onnx", "~/m.onnx"),
        ("Write to k.okafor@example.org.", "Write to <email>."),
        ("--master_addr 10.23.4.5", "--master_addr <address>"),
        ("no route to 10.23.4.5 or 203.0.113.9.", "no route to <address> or <address>."),
        ("--rdzv-endpoint=node17:29500", "--rdzv-endpoint=<name>:29500"),
        ("failed to connect to (node17, 29500)", "failed to connect to (<name>, 29500)"),
        ("peer [2001:db8:4::7]:29500, fe80::1c2d:3eff:fe4f:1%eth0", "peer [<address>]:29500, <address>%eth0"),
        ("scp m.onnx okafor@bastion:/tmp", "scp m.onnx <name>@<name>:/tmp"),
        ("Mar 14 09:26:53 ws-12 kernel: segfault", "Mar 14 09:26:53 <name> kernel: segfault"),
        ("TensorRT 10.3.0.26 on 10.1.2.3", "TensorRT 10.3.0.26 on <address>"),
        ("  host      : falcon", "  host      : <name>"),
        ("http://registry.ml.corp/simple", "http://<host>/simple"),
    ],
)
def test_who_and_where_go(line, expected):
    assert hidden_line(line) == expected


@pytest.mark.parametrize(
    "line",
    [
        "TensorRT 10.3.0.26, cuBLAS 12.4.5.8, libnvinfer.so.10.3.0.26 and 8.6.1.6",
        "c10::add at 12:30:45 on 0000:3b:00.0, from memcpy@GLIBC_2.14",
        "tcp://127.0.0.1:29500 and https://github.com/pytorch/pytorch",
        "y = x@self.weight at [engine.cpp:1234]",
        "git@github.com:org/repo.git has app/users/models.py",
        "/scratch/my-model.onnx and /scratch/models/m.onnx",
        "Copy host: input_ids to device",
        "/root/gpgpu/MachineLearning/myelin/src/a.cpp",
    ],
)
def test_evidence_stays(line):
    assert hidden_line(line) == line


def test_a_host_in_an_option_goes_everywhere_but_symbols():
    crash = Crash(Kind.CRASH, command=["job", "--master_addr", "falcon"], frames=[Frame("falcon::run()")])
    case = hidden(crash, remark="falcon is down")
    assert (case.crash.command[2], case.remark, case.crash.frames) == ("<name>", "<name> is down", crash.frames)


@pytest.mark.parametrize(
    ("arguments", "seen"),
    [
        ("/home/okafor/m.onnx --onnx=/home/okafor/m.onnx", ["/mine/m.onnx", "--onnx=/mine/m.onnx"]),
        ("'/home/okafor/a b.onnx' '--onnx=/home/okafor/a b.onnx'", ["/mine/a b.onnx", "--onnx=/mine/a b.onnx"]),
        ("""'load("/home/okafor/m")' "/home/okafor/a b" """, ['load("/mine/m")', "/mine/a b"]),
        ("/scratch/okafor/m.onnx --master_addr 10.23.4.5", ["/scratch/<name>/m.onnx", "--master_addr", "<address>"]),
    ],
)
def test_a_command_in_the_next_steps_can_still_be_typed(arguments, seen, tmp_path):
    crash = Crash(Kind.CRASH, environment=Environment(private_names=["okafor"]))
    diagnosis = Diagnosis(steps=[f"Try `trtexec`'s own log: `printf '%s\\n' {arguments}`"])
    command = hidden(crash, diagnosis=diagnosis).diagnosis.steps[0].split("`")[3]
    output = subprocess.check_output(["/bin/sh", "-c", command], env={"HOME": "/mine"}, cwd=tmp_path, text=True)
    assert output.splitlines() == seen


def test_conclusions_hide_names_as_evidence_does():
    sentence = "`/home/okafor/m.onnx` was sent to `10.23.4.5:29500` by okafor."
    diagnosis = hidden(Crash(Kind.CRASH), diagnosis=Diagnosis(Cause(sentence), remarks=[sentence])).diagnosis
    assert {diagnosis.cause.summary, *diagnosis.remarks} == {"`~/m.onnx` was sent to `<address>:29500` by <name>."}
