"""Time each command beside its peer, as whole processes, in one run. Our cache and store start empty each time.

Usage: python -m benchmarks.speed [--runs N] [--traces FOLDER] [ROW...]
"""

import argparse
import compileall
import random
import re
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import CLUSTERFUZZ
from benchmarks.timing import FIXTURES, OURS, PYTHON, ROOT, Bench

CRASHER = [PYTHON, str(FIXTURES / "interpreter_fault.py")]
GDB = ["gdb", "-nx", "-batch"]
PYSTACK = [str(Path(PYTHON).with_name("pystack")), "core", "--native-all"]
_PASTE = FIXTURES / "pastes/001-gdb-ttrt-interpreter-callstack.txt"
_HEALTHY = {
    "true": "pass",
    "import torch": "import torch; torch.ones(99, 99).relu()",
    "300 MB of output": "import sys\nfor i in range(3_000_000): sys.stdout.write(f'{i:99}\\n')",
    "2,000 threads, 1,000 subprocesses": (
        "import subprocess, threading\n"
        "for _ in range(2000): thread = threading.Thread(); thread.start(); thread.join()\n"
        "for _ in range(1000): subprocess.run(['true'])"
    ),
}
_THREADS_IN_C = """
#include <pthread.h>
#include <unistd.h>
static pthread_barrier_t started;
static void *work(void *unused) { pthread_barrier_wait(&started); for (;;) pause(); }
int main(void) {
    pthread_t thread;
    pthread_barrier_init(&started, 0, 501);
    for (int i = 0; i < 500; i++) pthread_create(&thread, 0, work, 0);
    pthread_barrier_wait(&started);
    usleep(200000);
    return *(volatile int *)0;
}
"""
_THREADS_IN_PYTHON = """
import ctypes, threading, time
for _ in range(500): threading.Thread(target=threading.Event().wait, daemon=True).start()
time.sleep(0.2)
ctypes.string_at(0)
"""


def through_python(function, argument):
    """A program that calls the Python interface, and fails unless it gets a record."""
    return [PYTHON, "-c", f"import crashtriage; assert crashtriage.{function}({argument!r})"]


def run(bench):
    peers = {
        "gdb": [*GDB, "-ex", "run", "-ex", "bt", "--args", *CRASHER],
        "alone": CRASHER,
        "crashtriage.run()": through_python("run", CRASHER),
        "run --live": [OURS, "run", "--live", "--", *CRASHER],
    }
    bench.row("run, to the report", [OURS, "run", "--report", "issue.md", "--", *CRASHER], peers)


def healthy(bench):
    for title, script in _HEALTHY.items():
        bench.row(f"healthy: {title}", [OURS, "run", "--", PYTHON, "-c", script], {"alone": [PYTHON, "-c", script]})


def cores(bench):
    folder = bench.folder / "cores"
    source = (FIXTURES / "interpreter_fault.py").read_text()
    for number in range(20):
        script = bench.folder / f"model{number}.py"
        script.write_text(source.replace("activated + bias", f"activated {'+-*/'[number % 4]} bias"))
        bench.once([OURS, "run", "--core", folder / str(number), "--", PYTHON, script])
    one = folder / "0"
    peers = {
        "gdb": [*GDB, "-ex", "bt", PYTHON, one],
        "pystack": [*PYSTACK, one],
        "crashtriage.analyze()": through_python("analyze", str(one)),
    }
    bench.row("one libtorch core", [OURS, "analyze", one], peers)
    in_pairs = ["sh", "-c", 'ls cores/* | xargs -n1 -P2 "$@"', "sh", *PYSTACK]
    bench.row("20 cores, 2 jobs", [OURS, "analyze", "--jobs", "2", folder], {"pystack": in_pairs})
    shutil.rmtree(folder)


def threads(bench):
    program, core = bench.folder / "threads", bench.folder / "threads.core"
    subprocess.run(["cc", "-g", "-pthread", "-o", program, "-x", "c", "-"], input=_THREADS_IN_C, text=True, check=True)
    for language, command in (("C", [program]), ("Python", [PYTHON, "-c", _THREADS_IN_PYTHON])):
        bench.once([OURS, "run", "--core", core, "--", *command])
        gdb = [*GDB, "-ex", "thread apply all bt", command[0], core]
        bench.row(f"a core of {language} with 500 threads", [OURS, "analyze", core], {"gdb": gdb})
        core.unlink()


def write_pastes(folder, count):
    """The fixtures' stacks, each copy with other addresses."""
    folder.mkdir()
    texts = [path.read_text() for path in sorted((FIXTURES / "pastes").glob("*.txt"))]
    stacks = [text for text in texts if "#1 " in text]
    for number in range(count):
        moved = re.sub(r"0x00007f[0-9a-f]{4}", f"0x00007f{number:04x}", stacks[number % len(stacks)])
        (folder / f"{number}.txt").write_text(f"run {number}\n{moved}")


def pastes(bench, folder):
    if folder is None:
        folder = bench.folder / "pastes"
        write_pastes(folder, 1000)
    files = sorted(path for path in folder.resolve().rglob("*") if path.is_file())
    peers = {"crashtriage.analyze()": through_python("analyze", str(folder.resolve()))}
    if CLUSTERFUZZ[0]:
        peers["ClusterFuzz"] = [*CLUSTERFUZZ, *files]
    bench.row(f"{len(files):,} pasted traces", [OURS, "analyze", folder.resolve()], peers)


def log(bench, megabytes=300):
    healthy_build = (FIXTURES / "logs/dynamo-healthy.log").read_bytes()
    with (bench.folder / "big.log").open("wb") as file:
        file.writelines(healthy_build for _ in range((megabytes << 20) // len(healthy_build)))
        file.write((FIXTURES / "logs/torchscript-segfault.log").read_bytes())
    peers = {
        "a bare loop": [PYTHON, "-c", "for line in open('big.log'): pass"],
        "crashtriage.analyze()": through_python("analyze", "big.log"),
    }
    bench.row(f"a {megabytes} MB log", [OURS, "analyze", "big.log"], peers)
    (bench.folder / "big.log").unlink()


def store(bench):
    bench.row("--help", [OURS, "--help"], {})
    for bugs in (2000, 100_000):
        script = f"import sys; sys.path.insert(0, {str(ROOT)!r}); from benchmarks.speed import fill; fill({bugs})"
        bench.once([PYTHON, "-c", script])
        for command in ("list", "show"):
            bench.row(f"{command}, 100,000 crashes of {bugs:,} bugs", [OURS, command], {}, forget=())
    bench.row("analyze, one paste into that store", [OURS, "analyze", _PASTE], {}, forget=())
    bench.row("list, rebuilding the index", [OURS, "list"], {}, forget=["cache"])


def fill(bugs):
    from crashtriage.model.crash import Crash, Frame
    from crashtriage.model.enums import Kind
    from crashtriage.pipeline import sign_and_store
    from crashtriage.store.store import Store

    chooser, crashes = random.Random(0), Store()
    for number in range(100_000):
        names = [
            f"torch::jit::pass{number % bugs}()",
            *(f"torch::jit::step{number % bugs % size}()" for size in (7, 11, 13, 17)),
        ]
        frames = [Frame(name, "libtorch_cpu.so", chooser.getrandbits(47)) for name in names]
        crash = Crash(Kind.CRASH, id=f"{chooser.getrandbits(64):016x}", source="-", signal="SIGSEGV", frames=frames)
        sign_and_store(crashes, crash)


def main():
    rows = {row.__name__: row for row in (run, healthy, cores, threads, pastes, log, store)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(rows))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--traces", type=Path, metavar="FOLDER", help="real traces, in place of the fixtures' copies")
    arguments = parser.parse_args()
    rows["pastes"] = partial(pastes, folder=arguments.traces)
    compileall.compile_dir(ROOT / "crashtriage", quiet=1)  # as installing a wheel does
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.rows or rows:
            rows[name](Bench(Path(folder), arguments.runs))


if __name__ == "__main__":
    main()
