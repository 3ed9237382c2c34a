"""Each program is run alone and under each mode of `run`, and what can be seen from outside must be the same.

A program marks what it saw with <angle brackets>, which sets it apart from crashtriage's report.
"""

import os
import re
import shlex
import signal
import subprocess

import pexpect
import pytest

from tests.support import CRASHTRIAGE, PYTHON

MODES = {"default": [], "live": ["--live"], "no-trace": ["--no-trace"]}
MARK = re.compile(r"<[\w :.,-]+>")
# SIGCONT would cancel the stop signals that are sent with it, and gdb does not know SIGSTKFLT.
SIGSTKFLT = 16
COUNTED = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT, SIGSTKFLT})


def python(script):
    return f"$RUN {shlex.quote(PYTHON)} -uc {shlex.quote(script)}"


def sh(script):
    return f"$RUN sh -c {shlex.quote(script)}"


@pytest.fixture
def compare(behaviours, tmp_path):
    """Calls `observe(environment)` alone and in each mode."""

    def compare_modes(observe, expected, modes=MODES):
        def in_mode(prefix):
            variables = {"RUN": " ".join(prefix), "BEHAVIOURS": str(behaviours), "FILE": str(tmp_path / "file")}
            return observe({**os.environ, **variables, "TERM": "xterm"})

        alone = in_mode([])
        assert expected in " ".join(map(str, alone))
        watched = {mode: in_mode([*CRASHTRIAGE, "run", *MODES[mode], "--"]) for mode in modes}
        assert watched == dict.fromkeys(modes, alone)

    return compare_modes


SHELL_LINES = {
    "status": (sh("echo '<out>'; echo '<err>' >&2; exit 7"), "<status 7>"),
    "crash": (sh("kill -SEGV $$"), "<status 139>"),
    "crash in a thread": ("$RUN $BEHAVIOURS race_to_exit", "<status 139>"),
    "seccomp": ("$RUN $BEHAVIOURS seccomp_process", "<status 159>"),
    "full device": (
        python("print('x')") + " 2>&1 >/dev/full | grep -o 'No space' | head -1 | sed 's/.*/<&>/'",
        "<No space>",
    ),
    "write error is handled": (sh("echo x 2>/dev/null || exit 5") + " >/dev/full", "<status 5>"),
    "file size limit": ("(ulimit -f 64; $RUN head -c 100000 /dev/zero >$FILE)", "<status 153>"),
    "read-only output": (sh("echo x || exit 5") + " 1</etc/passwd", "<status 5>"),
    "reader leaves": (sh("echo '<a>'; sleep 1; echo b; exit 3") + " | head -1", "<status 141>"),
    "continued by its child": (
        sh(
            "(until grep -qi 'State:.t' /proc/$$/status; do sleep .05; done; sleep .3; "
            "echo '<child>'; kill -CONT $$) & kill -STOP $$; echo '<parent>'"
        )
        + " | cat",
        "<child> <parent>",
    ),
}


@pytest.mark.parametrize("name", SHELL_LINES)
def test_in_a_pipe(name, compare):
    line, expected = SHELL_LINES[name]

    def observe(environment):
        command = ["bash", "-o", "pipefail", "-c", f'{line}; echo "<status $?>"']
        result = subprocess.run(command, env=environment, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        return MARK.findall(result.stdout) + MARK.findall(result.stderr.partition("\n")[0])

    compare(observe, expected)


def send_all(send):
    def act(process):
        for number in COUNTED:
            send(process.pid, number)

    return act


def stop_and_continue(process):
    _, status = os.waitpid(process.pid, os.WUNTRACED)
    assert os.WIFSTOPPED(status)
    process.send_signal(signal.SIGCONT)


SLEEPER = sh("echo '<ready>'; exec sleep 60")
SIGNALLED = {
    "every signal": ("$RUN $BEHAVIOURS signals", send_all(os.kill), "<14:1> <15:1>"),
    "every signal, to the group": ("$RUN $BEHAVIOURS signals", send_all(os.killpg), "<14:1> <15:1>"),
    "sigwait": ("$RUN $BEHAVIOURS waits_for_signal", lambda process: os.killpg(process.pid, 15), "<again:0>"),
    "dies of SIGTERM": (SLEEPER, lambda process: process.terminate(), "-15"),
    "dies of SIGHUP": (SLEEPER, lambda process: os.killpg(process.pid, signal.SIGHUP), "-1"),
    "stops itself": (sh("echo '<ready>'; kill -STOP $$; echo '<on>'"), stop_and_continue, "<on>"),
}


@pytest.mark.parametrize("name", SIGNALLED)
def test_under_a_parent_that_signals(name, compare):
    line, act, expected = SIGNALLED[name]

    def observe(environment):
        command = ["sh", "-c", f"exec {line}"]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, start_new_session=True) as process:
            process.stdout.readline()
            act(process)
            return [*MARK.findall(process.stdout.read().decode()), process.wait()]

    compare(observe, expected)


class Session:
    """An interactive shell on a real terminal."""

    def __init__(self, environment):
        environment = {**environment, "PS1": "<status $?>", "HISTFILE": "/dev/null"}
        self.shell = pexpect.spawn("bash", ["--norc", "--noediting"], env=environment, encoding="latin-1", timeout=30)
        self.shell.delaybeforesend = None
        self.seen = ""
        self.wait("<status 0>")

    def wait(self, text):
        self.shell.expect_exact(text)
        self.seen += self.shell.before + text

    def converse(self, steps):
        """A step is the text to wait for, and then the keys to type or a function to call."""
        self.shell.sendline('eval "$LINE"')
        for text, action in steps:
            self.wait(text)
            if callable(action):
                action(self.shell)
            else:
                self.shell.send(action)
        self.wait("<status ")
        self.wait(">")
        self.shell.sendline("stty -g")
        self.wait("<status 0>")
        return re.findall(r"(?:\w+:){20}", self.seen)


CURSES = """
import curses
def main(screen):
    screen.addstr('<ready>')
    keys = [screen.getch(), screen.getch()]
    return keys
print('<keys %d %d>' % tuple(curses.wrapper(main)))
"""
# It reads keys as `less` and `more` do.
PAGER = """
import os, termios, tty
keyboard = os.open(os.ttyname(2), os.O_RDONLY)
modes = termios.tcgetattr(keyboard)
tty.setraw(keyboard)
print('<ready>')
key = os.read(keyboard, 1)
termios.tcsetattr(keyboard, termios.TCSADRAIN, modes)
print(f'<key {key.decode()}>')
"""
# It reads keys as `vim -` does.
EDITOR = """
import os, select, termios, tty
os.dup2(2, 0)
modes = termios.tcgetattr(0)
tty.setcbreak(0)
print('<ready>')
select.select([0], [], [])
print(f'<key {os.read(0, 1).decode()}>')
termios.tcsetattr(0, termios.TCSADRAIN, modes)
"""
CTRL_C, CTRL_Z, CTRL_BACKSLASH, ARROW_UP = "\x03", "\x1a", "\x1c", "\x1bOA"
ASKS = python("print('<ready>'); print(f'<got {input()}>')")
DIALOGUES = {
    # The report quotes the command, so the mark must not stand in it.
    "crash": (sh("printf '<%s>\\n' out; kill -SEGV $$"), [], "<status 139>"),
    "modes and size": (
        python("import os, termios as t; print(f'<{t.tcgetattr(0) == t.tcgetattr(1)} {os.get_terminal_size()[0]}>')"),
        [],
        "<True 80>",
    ),
    "pager": (python(PAGER), [("<ready>", "q")], "<key q>"),
    "editor on a pipe": ("true | " + python(EDITOR), [("<ready>", "q")], "<key q>"),
    "curses": (python(CURSES), [("<ready>", "a" + ARROW_UP)], "<keys 97 259>"),
    "password": (
        python("import getpass; print('<length %d>' % len(getpass.getpass('<ready>')))"),
        [("<ready>", "<hidden>\n")],
        "<ready> <length 8>",
    ),
    "typing ahead": (sh("echo '<ready>'; sleep .3"), [("<ready>", "echo '<'next'>'\n"), ("<next>", "")], "<next>"),
    "Ctrl-C ends a loop": (
        "for turn in 1 2; do " + SLEEPER + "; echo '<went on>'; done",
        [("<ready>", CTRL_C)],
        "<ready> <status 130>",
    ),
    "Ctrl-backslash": ("ulimit -c 0; " + SLEEPER, [("<ready>", CTRL_BACKSLASH)], "<status 131>"),
    "Ctrl-Z": (ASKS, [("<ready>", CTRL_Z), ("<status 148>", "fg >/dev/null\nx\n")], "<got x>"),
    "Ctrl-Z in curses": (
        python(CURSES),
        [("<ready>", CTRL_Z), ("<status 148>", "fg >/dev/null\n"), ("<ready>", "ab")],
        "<keys 97 98>",
    ),
    "stops itself": (sh("sleep 1 & kill -STOP $$; echo '<on>'"), [("<status 147>", "fg >/dev/null\n")], "<on>"),
    "reads in the background": (ASKS + " & wait $!", [("<status 149>", "fg >/dev/null\nx\n")], "<got x>"),
    "makes its own group": (
        "$RUN timeout 60 sh -c \"echo '<ready>'; exec sleep 60\"",
        [("<ready>", CTRL_C)],
        "<status 130>",
    ),
}


def in_terminal(line, steps, pattern=MARK):
    def observe(environment):
        session = Session({**environment, "LINE": line})
        try:
            modes = session.converse(steps)
        finally:
            session.shell.close(force=True)
        return [*pattern.findall(re.sub(r"Stopped .*", "", session.seen)), modes]

    return observe


@pytest.mark.parametrize("name", DIALOGUES)
def test_in_a_terminal(name, compare):
    line, steps, expected = DIALOGUES[name]
    compare(in_terminal(line, steps), expected)


def test_resizing(compare):
    line, steps = "$RUN $BEHAVIOURS resize", [("<ready>", lambda shell: shell.setwinsize(20, 61))]
    compare(in_terminal(line, steps, re.compile("{.*}")), "{first:61 times:1}", ["default", "live"])
    # With no tracer, the signal cannot be held back until the size is copied, so it is sent again.
    compare(in_terminal(line, steps), "<last:61>", ["no-trace"])


def test_the_terminal_gets_the_same_bytes(compare):
    line = python(r"import os; os.write(1, b'[' + b'a\r\n\nb\r\r\t\n\x1b[31m' * 3000 + b']')")
    compare(in_terminal(line, [], re.compile(r"\[a.*\]", re.DOTALL)), "a\r\r\n\r\nb")
