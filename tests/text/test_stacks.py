"""Stacks as people paste them. These texts are made up."""

import io
import json

import pytest

from crashtriage.signature.verdict import triage
from crashtriage.text.reader import add_log
from tests.support import crashtriage, read
from tests.text.test_pastes import essence

STOP = 'Thread 1 "app" received signal SIGSEGV, Segmentation fault.\n'


def gdb(*names, first=0):
    return "".join(
        f"#{level}  0x00007f0000001{level:03x} in {name} () from /lib/libnet.so\n"
        for level, name in enumerate(names, first)
    )


TRACE = STOP + gdb("net::fuse", "net::build", "main")


@pytest.mark.parametrize(
    "text",
    [
        "It stops like this: " + TRACE.replace("\n", " "),
        TRACE.replace("#1", "https://github.com/example/net/issues/1"),
        TRACE.replace("#1", "[#1](https://github.com/example/net/issues/1)"),
        TRACE.replace(" from ", "  from "),
        json.dumps({"message": TRACE}),
    ],
    ids=["one line", "links", "markdown links", "two spaces", "in a string"],
)
def test_a_mangled_trace_reads_the_same(text):
    assert essence(text) == essence(TRACE)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_with_a_bom(tmp_path, encoding):
    (tmp_path / "crash.log").write_bytes(("\ufeff" + "步骤 done\r\n" * 20_000 + TRACE).encode(encoding))
    (tmp_path / "healthy.log").write_bytes("\ufeffdone\r\n".encode(encoding))
    result = crashtriage("analyze", "--json", tmp_path / "crash.log", tmp_path / "healthy.log")
    assert (result.returncode, json.loads(result.stdout)["signature"]["id"]) == (0, essence(TRACE)[3])


def test_a_trace_that_lost_its_top_blames_nothing():
    cut, whole = (triage(read(gdb("net::run", "main", first=first))[0]) for first in (30, 2))
    assert (cut.signature.id, cut.blame.function, whole.blame.function) == (None, None, "net::run")


@pytest.mark.parametrize(
    ("text", "signal", "blamed"),
    [
        (gdb("raise", "abort", "net::check"), "SIGABRT", "net::check"),
        (gdb("net::abort_request", "main"), None, "net::abort_request"),
        (gdb("__gthread_mutex_lock", "net::lock"), None, "net::lock"),
        (gdb("__cxa_throw", "net::throwRuntimeError", "net::load"), None, "net::load"),
        (
            "#0  0x0000000000000000 in ?? ()\n" + gdb("c10::detail::LogUsage", "at::init", first=1),
            "SIGSEGV",
            "c10::detail::LogUsage",
        ),
        (
            "* thread #1, stop reason = EXC_BREAKPOINT (code=1)\n  * frame #0: 0x01a0 libnet.dylib`net::fuse() + 4\n",
            "SIGTRAP",
            "net::fuse",
        ),
        (
            "Exception Type:  EXC_BAD_ACCESS (SIGBUS)\n\nThread 0:\n0   libnet.dylib  0x1a2b3c4d net::idle() + 8\n\n"
            "Thread 1 Crashed:\n0   libnet.dylib  0x1a2b3c5e net::fuse() + 9\n",
            "SIGBUS",
            "net::fuse",
        ),
        (
            "Unhandled exception at 0x00007FFB00001000 (net.dll) in a.exe: 0xC0000005: Access violation\n"
            ">\tnet.dll!net::fuse(int) Line 12\tC++\n \tnet.dll!00007ffb00002000()\tUnknown\n",
            "SIGSEGV",
            "net::fuse",
        ),
        ("00 000000a1`2b3fe9c0 00007ffb`1c2d3e4f     net!net::fuse+0x1f\n", None, "net::fuse"),
        (
            "0x00007FF900001000, C:\\net.dll(0x00007FF900000000) + 0x1000 byte(s), ?fuse@net@@YAXXZ() + 0x9 byte(s)\n",
            None,
            "net::fuse",
        ),
        (
            "SIGSEGV(11), PID: 7, Thread 7:\n[0] net::fuse()+0xa3(0x7f0000001000) in /libnet.so\n",
            "SIGSEGV",
            "net::fuse",
        ),
        (
            "#  SIGSEGV (0xb) at pc=0x7f01, pid=7\n# C  [libnet.so+0x1234]  net::fuse(int)+0x1f\n",
            "SIGSEGV",
            "net::fuse",
        ),
        ('Stack trace (most recent call last):\n#0    Object "/libnet.so", at 0x7f01, in fuse\n', None, "fuse"),
        ("C++ Traceback (most recent call last):\n----\n0   net::build()\n1   net::fuse(int)\n", None, "net::fuse"),
        ("frame pytorch#0: net::fuse() + 0x57 (0x7f0000001000 in /libnet.so)\n", None, "net::fuse"),
        ("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.batch.\n", "SIGKILL", None),
        ("Process finished with exit code -1073741819 (0xC0000005)\n", "SIGSEGV", None),
        ("Fatal error. System.AccessViolationException: Attempted to read protected memory.\n", "SIGSEGV", None),
        (
            "/lib/libnet.so(createNet+0x51f2a0)[0x7f0000001000]\n/lib/libnet.so(createNet+0x61f2a0)[0x7f0000002000]\n",
            None,
            None,
        ),
        (
            "  [bt] (1) /lib/libnet.so(build+0x10) [0x7f0000002000]\n"
            "  [bt] (0) /lib/libnet.so(fuse+0x10) [0x7f0000001000]\n",
            None,
            "fuse",
        ),
        ("  1: TVMFuncCall\n  0: tvm::relay::Solve()\n        at /tvm/solver.cc:6\n", None, "tvm::relay::Solve"),
        (
            "*** Begin stack trace ***\n\ttsl::CurrentStackTrace()\n\txla::Emit(int)\n*** End stack trace ***\n",
            None,
            "xla::Emit",
        ),
    ],
)
def test_signal_and_blame(text, signal, blamed):
    (crash,) = read(text)
    assert (crash.signal, triage(crash).blame.function) == (signal, blamed)


def test_an_embedded_library_belongs_to_its_caller():
    names = ("llvm::SelectionDAG::getNode", "llvm::Legalize", "llvm::run")
    components = [triage(read(gdb(*names, caller))[0]).component for caller in ("xla::Compile", "net::compile")]
    assert components == ["xla", "other"]


@pytest.mark.parametrize(("outcome", "test"), [("", "tests/test_net.py::test_fuse[2]"), ("PASSED\n", None)])
def test_the_test_that_was_running(outcome, test):
    assert read(f"tests/test_net.py::test_fuse[2] {outcome}Fatal Python error: Aborted\n")[0].test == test


def test_a_run_keeps_the_error_that_aborted_it():
    (crash,) = read("Aborted (core dumped)\n")
    add_log(crash, io.BytesIO(b"LLVM ERROR: Cannot select: f16 = fma\n"))
    assert crash.exception.message == "Cannot select: f16 = fma"
