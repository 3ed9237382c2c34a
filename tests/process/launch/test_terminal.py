import os
import shlex

import pexpect
import pytest

from tests.support import CRASHTRIAGE, PYTHON, json_lines


@pytest.fixture(params=["", "--live"])
def start(request):
    """Types a `run` command into an interactive shell."""
    shell = pexpect.spawn(
        "bash", ["--norc", "--noediting"], encoding="utf-8", timeout=60, dimensions=(30, 97), echo=False
    )
    shell.sendline("PS1='ready$? '")
    shell.expect("ready0 ")

    def type_command(script):
        shell.sendline(f"{shlex.join(CRASHTRIAGE)} run {request.param} -- {shlex.join([PYTHON, '-c', script])}")
        return shell

    yield type_command
    shell.close(force=True)


def test_the_program_sees_the_terminal(start):
    shell = start(
        "import os; print([os.isatty(n) for n in range(3)], os.get_terminal_size(2).columns); print('\\x1b[31mred')"
    )
    shell.expect_exact("[True, True, True] 97\r\n\x1b[31mred\r\n")


def test_pdb(start):
    shell = start("answer = 6; breakpoint(); print('after')")
    shell.expect_exact("(Pdb)")
    shell.sendline("p answer * 7")
    shell.expect("42")
    shell.sendline("continue")
    shell.expect("ready0")


def test_ctrl_c(start):
    shell = start("import time; print('sleeping'); time.sleep(60)")
    shell.expect("sleeping")
    shell.sendintr()
    shell.expect("KeyboardInterrupt")
    shell.expect("ready130")
    assert json_lines("list", "--json") == []


def test_ctrl_z_and_fg(start):
    shell = start("print('waiting'); print(input().upper())")
    shell.expect("waiting")
    shell.sendcontrol("z")
    shell.expect("ready148")
    shell.sendline("fg")
    shell.sendline("resumed")
    shell.expect("RESUMED")
    shell.expect("ready0")


def test_gdb_prompt_at_the_crash(faults):
    session = pexpect.spawn(
        CRASHTRIAGE[0],
        [*CRASHTRIAGE[1:], "run", "--prompt", "--", str(faults), "write_null"],
        encoding="utf-8",
        timeout=60,
    )
    for command, answer in (("bt", "in main"), ("ct-exception", "No exception is in flight"), ("quit", "Issue text")):
        session.expect_exact("(gdb) ")
        session.sendline(command)
        session.expect_exact(answer)
    session.expect(pexpect.EOF)
    assert session.wait() == 139


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_and_width(faults, variables, coloured):
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    output = pexpect.run(
        shlex.join([*CRASHTRIAGE, "run", str(faults), "write_null"]), env=environment, dimensions=(24, 40)
    )
    assert (b"\x1b[1;31mSIGSEGV in write_null" in output) == coloured
    assert coloured or max(map(len, output.splitlines())) <= 40
