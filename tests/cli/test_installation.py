import os
import subprocess
import zipfile

from tests.support import PYTHON, ROOT, crashtriage, gdb_output


def test_doctor():
    assert crashtriage("doctor").returncode == 0
    result = crashtriage("doctor", env={"CRASHTRIAGE_GDB": "absent"})
    assert (result.returncode, "apt install gdb" in result.stdout) == (1, True)


def test_help_imports_nothing_heavy():
    imports = crashtriage("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert [
        name for name in ("numpy", "jinja2", "rich", "pystack", "msgspec", "torch") if f" {name}\n" in imports
    ] == []


def test_the_wheel_works_elsewhere(faults, tmp_path):
    subprocess.run(
        [PYTHON, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    options = {"env": {"PYTHONPATH": str(tmp_path / "site")}, "cwd": tmp_path}
    assert (
        crashtriage(
            "run", "--verbose-compile", "--report", "issue.md", "--", faults, "write_null", **options
        ).returncode
        == 139
    )
    assert os.path.getsize(tmp_path / "issue.md")
    source = crashtriage("debug", **options).stdout.strip()
    assert str(tmp_path) in source
    assert "Decode an object" in gdb_output("-ex", source, "-ex", "help ct-decode")
