import shlex
import subprocess

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crashtriage.common.markup import plain
from crashtriage.diagnosis.sentences import command_line
from crashtriage.model.crash import Crash, Experiment, Fault, Frame, PythonFrame
from crashtriage.pipeline import sign_and_store
from crashtriage.report.markdown import LONGEST_BODY, issue_text
from crashtriage.report.record import as_record
from crashtriage.store.store import Store
from tests.support import FIXTURES, analysed, case_of, crashtriage, latest_crash, read


def example(name):
    return case_of(msgspec.json.decode((FIXTURES / "examples" / name).read_bytes(), type=Crash))


def test_the_hidden_error_decides_the_owner():
    users, theirs = example("torchscript/hidden-shape-error.json"), example("torchscript/hidden-internal-assert.json")
    assert (as_record(users).cause.owner, as_record(theirs).cause.owner) == ("user", "upstream")
    assert "needs no issue" in issue_text(users) and "/issues/new" not in issue_text(users)
    assert "needs no issue" not in issue_text(theirs) and "pytorch/pytorch/issues/new" in issue_text(theirs)
    assert not any("latest release" in step or "pytorch/" in step for step in as_record(users).next_steps)


def test_a_fault_outside_a_build_is_not_laid_at_the_users_door():
    case = example("tensorrt/unmapped-outside-a-build.json")
    assert case.diagnosis.cause.owner is None
    assert "needs no issue" not in issue_text(case)


def test_the_dynamo_workaround_names_the_operator_as_the_partitioner_does():
    (crash,) = read(
        "INFO:torch_tensorrt.dynamo.conversion._TRTInterpreter:"
        "Converting node /erf (kind: aten.erf.default, args: ())\n"
        "Segmentation fault (core dumped)\n"
    )
    assert 'torch_executed_ops={"torch.ops.aten.erf.default"}' in as_record(case_of(crash)).next_steps[0]


def typed(line):
    """The words that a shell makes of a command line."""
    script = f"HOME=/h; printf '%s\\0' {line}"
    return subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")[:-1]


@settings(max_examples=40)
@given(st.lists(st.text("a `'\"\\\n\t$;{}!*", max_size=8), min_size=1, max_size=3))
def test_a_command_can_be_typed_as_it_is_shown(words):
    assert typed(plain(f"`{command_line(words)}`")) == words


def test_commands_with_a_home_folder_can_be_typed():
    (crash,) = read((FIXTURES / "pastes/072-log-pointwise-fusion.txt").read_bytes())
    crash.command = ["trtexec", "--onnx=/home/someone/my models/m.onnx"]
    report = issue_text(case_of(crash))
    assert "someone" not in report
    shrink = next(span for span in report.split("`") if span.startswith("crashtriage reduce"))
    assert typed(shrink)[2:] == ["/h/my models/m.onnx", *shlex.split("--output small.onnx -- trtexec --onnx={}")]
    assert typed(report.partition("```sh\n")[2].partition("\n")[0]) == ["trtexec", "--onnx=/h/my models/m.onnx"]


def test_a_bad_operand_in_other_code_is_no_return_of_a_fixed_bug():
    def crash_in(script, number):
        frames, python = [Frame("at::native::add_kernel()")], [PythonFrame(script, number, "<module>")]
        crash = Crash("crash", id=f"{number:016}", frames=frames, python_frames=python, fault=Fault(category="null"))
        sign_and_store(Store(), crash)
        return latest_crash()

    crashtriage("mark", crash_in("one.py", 1)["id"], "--fixed")
    assert not crash_in("other.py", 2)["returned"]
    assert crash_in("one.py", 3)["returned"]


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ('when.eror = "x"', "no fact named 'eror'"),
        ("when.error = 3", "needs a text"),
        ("when.error.pattern = '('", "pattern"),
        ("", "needs `when`"),
    ],
)
def test_a_bad_rule_is_named_and_costs_nothing_else(store_home, rule, problem):
    (store_home / "known").mkdir(parents=True)
    (store_home / "known/bad.toml").write_text(f'[[cause]]\nsummary = "Bad."\n{rule}\n')
    (store_home / "known/good.toml").write_text(
        "[[cause]]\nwhen.error.pattern = 'in (?P<place>\\w+)'\nowner = 'user'\nsummary = 'Ours, in `{place}`.'\n"
    )
    text = "terminate called after throwing an instance of 'Oops'\n  what():  lost in space\n"
    assert problem in crashtriage("analyze", "-", input=text).stderr
    assert analysed("-", input=text)["cause"] == {"summary": "Ours, in space.", "owner": "user", "basis": "known"}


def test_a_users_template_is_held_to_the_limit_and_cannot_crash_us(tmp_path):
    analysed(FIXTURES / "pastes/017a-derived-lldb.txt")
    (tmp_path / "long.j2").write_text('{{ "x" * 70000 }}')
    (tmp_path / "bad.j2").write_text("{{ 1/0 }}")
    long = crashtriage("report", "--template", tmp_path / "long.j2").stdout
    assert len(long) <= LONGEST_BODY and "Cut here" in long
    assert "failed: division by zero" in crashtriage("report", "--template", tmp_path / "bad.j2").stderr
    assert "torch.utils.collect_env" in crashtriage("report", "--template", "pytorch").stdout


def test_an_unexplained_crash_is_sent_to_investigate_once():
    def advice(**evidence):
        crash = Crash("crash", "run", signal="SIGABRT", command=["./job"], frames=[Frame("at::f()")], **evidence)
        return [step for step in as_record(case_of(crash)).next_steps if "crashtriage investigate -- ./job" in step]

    assert len(advice()) == len(advice(abort_message="free(): invalid pointer")) == 1
    assert advice(experiments=[Experiment("one thread", "the same crash", "")]) == []
