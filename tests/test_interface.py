import json
import shutil
import subprocess

import msgspec
import pytest

import crashtriage as package
from tests.support import FIXTURES, PYTHON, ROOT, analysed, crashtriage, latest_crash

PASTE = FIXTURES / "pastes/001-gdb-ttrt-interpreter-callstack.txt"


def test_analyze_gives_the_jsons_names_and_values():
    (case,) = package.analyze(PASTE)
    assert (case.signature.id, case.cause.basis, case.segment.id) == ("ct1-b25e99197970", "observed", 182)
    fields = json.loads(msgspec.json.encode(case))
    del fields["environment"]["private_names"]
    assert latest_crash().items() <= fields.items()


def test_each_record_counts_the_crashes_up_to_its_own(tmp_path):
    pastes = [tmp_path / f"{name}.txt" for name in ("first", "second", "third")]
    for paste in pastes:
        paste.write_text(f"the {paste.stem} report\n{PASTE.read_text()}")
    cases = package.analyze(*pastes, pastes[0], jobs=1)
    assert [case.count for case in cases] == [1, 2, 3, 3]
    assert (cases[2].first_seen, cases[2].last_seen) == (cases[0].time, cases[2].time)


def test_a_bad_input_costs_only_itself(tmp_path):
    cases = package.analyze(tmp_path / "absent", PASTE)
    assert (len(cases), len(cases.problems)) == (1, 1)
    with pytest.raises(package.UserError, match="absent"):
        package.analyze(tmp_path / "absent")


def test_run(faults):
    cases = package.run([faults, "write_null"])
    assert (cases.status, [case.blame.function for case in cases]) == (139, ["write_null"])
    healthy = package.run(["sh", "-c", "exit 3"])
    assert (healthy.status, healthy) == (3, [])
    with pytest.raises(package.UserError, match="list of words"):
        package.run("true")


def test_run_writes_json(faults, tmp_path):
    records = tmp_path / "out/records.json"
    crashtriage("run", "--json", records, "--", "sh", "-c", f"{faults} write_null; {faults} read_unmapped")
    found = [json.loads(line)["blame"]["function"] for line in records.read_text().splitlines()]
    assert found == ["write_null", "read_unmapped"]
    crashtriage("run", "--json", records, "--", "true")
    assert records.read_text() == ""


def test_verbose_says_what_was_tried():
    assert "a cause fits" in crashtriage("analyze", "--verbose", PASTE).stderr
    assert crashtriage("analyze", PASTE).stderr == ""


@pytest.mark.parametrize("arguments", [["--typo"], ["--repeat", "0"], []])
def test_a_mistake_in_check_stops_a_bisection(arguments):
    assert crashtriage("check", "ct1-b25e", *arguments, "--", "true").returncode == 128


def test_shell_completion():
    variables = {"_CRASHTRIAGE_COMPLETE": "complete_bash", "COMP_WORDS": "crashtriage ana", "COMP_CWORD": "1"}
    assert crashtriage(env=variables).stdout.split() == ["analyze"]


def test_a_new_runtime_is_one_folder(tmp_path):
    shutil.copytree(ROOT / "crashtriage", tmp_path / "crashtriage")
    folder = tmp_path / "crashtriage/runtimes/demo"
    folder.mkdir()
    (folder / "runtime.toml").write_text(
        '[tracker]\nname = "demo"\nrepository = "example/demo"\nlabel = "Demo"\ncomponents = ["demo"]\n'
        '[[component]]\nname = "demo"\nfunctions = ["demo::.*"]\n'
    )
    (folder / "causes.toml").write_text('[[cause]]\nwhen.component = "demo"\nowner = "upstream"\nsummary = "Ours."\n')
    trace = "#0  0x00007f0000001000 in demo::fold() () from /lib/libdemo.so\n#1  0x00007f0000002000 in main ()\n"
    crash = analysed("-", input=trace, cwd=tmp_path)
    assert (crash["component"], crash["cause"]["summary"]) == ("demo", "Ours.")
    assert "example/demo/issues/new" in crashtriage("report", cwd=tmp_path).stdout


def test_importing_the_package_loads_nothing_else():
    script = "import sys, crashtriage; print([name for name in sys.modules if name.startswith('crashtriage.')])"
    assert subprocess.check_output([PYTHON, "-c", script], text=True).strip() == "[]"
