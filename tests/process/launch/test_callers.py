"""`run_program` inside a process that has a life of its own."""

import subprocess

import pytest

from tests.support import PYTHON

PREAMBLE = """
import gc, io, os, signal, subprocess, sys, time
from concurrent.futures import ThreadPoolExecutor
from crashtriage.process.launch import procfs
from crashtriage.process.launch.options import Launch
from crashtriage.process.launch.supervisor import run_program
"""


def output_of(script):
    result = subprocess.run([PYTHON, "-c", PREAMBLE + script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize("trial", [False, True])
def test_the_caller_is_left_as_it_was(trial, faults):
    script = f"""
def state():
    gc.collect()
    masks = [procfs.status(os.getpid())[name] for name in ("SigBlk", "SigIgn")]
    handlers = [signal.getsignal(number) for number in range(1, 32)]
    return masks, handlers, os.listdir("/proc/self/fd"), procfs.children(os.getpid()), sys.stdout

signal.signal(signal.SIGTERM, print)
ended, running = subprocess.Popen(["sh", "-c", "exit 9"]), subprocess.Popen(["cat"], stdin=subprocess.PIPE)
sys.stdout = io.StringIO()
run_program(Launch(["{faults}", "write_null"], trial={trial}))  # fills the cache of open libraries
before = state()
outcome = run_program(Launch(["{faults}", "write_null"], timeout=60, trial={trial}))
assert state() == before
subprocess.run("sleep 0.2 &", shell=True)
assert state() == before  # no orphan is adopted any more
running.stdin.close()
print(outcome.status, outcome.crashes[0].frames[0].function, ended.wait(), running.wait(), file=sys.__stdout__)
"""
    assert output_of(script) == "139 write_null 9 0\n"


def test_from_several_threads(faults):
    script = f"""
def signal_of(mode):
    seen = []
    outcome = run_program(Launch(["{faults}", mode], trial=True, on_crash=seen.append))
    assert seen == outcome.crashes
    return seen[0].signal

print(*ThreadPoolExecutor(3).map(signal_of, ["write_null", "divide", "trap"]))
"""
    assert output_of(script) == "SIGSEGV SIGFPE SIGILL\n"


def test_the_program_gets_the_callers_environment_of_the_moment():
    script = "import crashtriage; os.environ['LATE'] = 'set'; crashtriage.run(['printenv', 'LATE'])"
    assert output_of(script) == "set\n"


def test_an_exception_in_the_caller_ends_the_program(tmp_path):
    script = f"""
signal.signal(signal.SIGUSR1, signal.default_int_handler)
try:
    run_program(Launch(["sh", "-c", f"echo $$ >{tmp_path}/pid; kill -USR1 {{os.getpid()}}; exec sleep 600"]))
except KeyboardInterrupt:
    print(os.path.exists("/proc/" + open("{tmp_path}/pid").read().strip()))
"""
    assert output_of(script) == "False\n"
