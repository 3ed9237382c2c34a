"""Time each command beside its peer, as whole processes, in one run. Our cache and store start empty each time.

Usage: python -m benchmarks.speed [--runs N] [ROW...]
"""

import argparse
import compileall
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import CLUSTERFUZZ

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
PYTHON = sys.executable
OURS = str(Path(PYTHON).with_name("crashtriage"))
CRASHER = [PYTHON, str(FIXTURES / "interpreter_fault.py")]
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


class Bench:
    def __init__(self, folder, runs):
        self.folder, self.runs = folder, runs
        self.environment = {
            **os.environ,
            "CRASHTRIAGE_HOME": str(folder / "store"),
            "XDG_CACHE_HOME": str(folder / "cache"),
        }
        self.environment.pop("PYTHONUNBUFFERED", None)

    def once(self, command, forget=("store", "cache")):
        """Seconds, and the peak memory in MB of its largest process."""
        for name in forget:
            shutil.rmtree(self.folder / name, ignore_errors=True)
        started = time.perf_counter()
        process = subprocess.Popen(
            command, env=self.environment, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        return time.perf_counter() - started, usage.ru_maxrss / 1024

    def row(self, title, ours, peers, forget=("store", "cache")):
        commands = {"ours": ours, **peers}
        rounds = [[self.once(command, forget) for command in commands.values()] for _ in range(self.runs + 1)][1:]
        own, *others = (statistics.median(seconds for seconds, _ in column) for column in zip(*rounds, strict=True))
        compared = "; ".join(
            f"{name} {seconds:.2f} s ({seconds / own:.2f}x ours)" for name, seconds in zip(peers, others, strict=True)
        )
        print(f"{title:42} {own:5.2f} s {rounds[-1][0][1]:4.0f} MB   {compared}", flush=True)


def run(bench):
    gdb = ["gdb", "-nx", "-batch", "-ex", "run", "-ex", "bt", "--args", *CRASHER]
    bench.row(
        "run, to the report", [OURS, "run", "--report", "issue.md", "--", *CRASHER], {"gdb": gdb, "alone": CRASHER}
    )
    bench.row("run --live", [OURS, "run", "--live", "--", *CRASHER], {"gdb": gdb})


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
    one, pystack = folder / "0", [str(Path(PYTHON).with_name("pystack")), "core", "--native-all"]
    bench.row(
        "one libtorch core",
        [OURS, "analyze", one],
        {"gdb": ["gdb", "-nx", "-batch", "-ex", "bt", PYTHON, one], "pystack": [*pystack, one]},
    )
    in_pairs = ["sh", "-c", 'ls cores/* | xargs -n1 -P2 "$@"', "sh", *pystack]
    bench.row("20 cores, 2 jobs", [OURS, "analyze", "--jobs", "2", folder], {"pystack": in_pairs})
    shutil.rmtree(folder)


def pastes(bench):
    (folder := bench.folder / "pastes").mkdir()
    texts = [path.read_text() for path in sorted((FIXTURES / "pastes").glob("*.txt")) if "#1 " in path.read_text()]
    for number in range(1000):
        moved = re.sub(r"0x00007f[0-9a-f]{4}", f"0x00007f{number:04x}", texts[number % len(texts)])
        (folder / f"{number}.txt").write_text(f"run {number}\n{moved}")
    peers = {"ClusterFuzz": [*CLUSTERFUZZ, *folder.iterdir()]} if CLUSTERFUZZ[0] else {}
    bench.row("1,000 pasted traces", [OURS, "analyze", folder], peers)


def log(bench, megabytes=300):
    healthy_build = (FIXTURES / "logs/dynamo-healthy.log").read_bytes()
    with (bench.folder / "big.log").open("wb") as file:
        file.writelines(healthy_build for _ in range((megabytes << 20) // len(healthy_build)))
        file.write((FIXTURES / "logs/torchscript-segfault.log").read_bytes())
    bench.row(
        f"a {megabytes} MB log",
        [OURS, "analyze", "big.log"],
        {"a bare loop": [PYTHON, "-c", "for line in open('big.log'): pass"]},
    )
    (bench.folder / "big.log").unlink()


def store(bench):
    bench.row("--help", [OURS, "--help"], {})
    for bugs in (2000, 100_000):
        bench.once(
            [
                PYTHON,
                "-c",
                f"import sys; sys.path.insert(0, {str(ROOT)!r}); from benchmarks.speed import fill; fill({bugs})",
            ]
        )
        for command in ("list", "show"):
            bench.row(f"{command}, 100,000 crashes of {bugs:,} bugs", [OURS, command], {}, forget=())
    bench.row("list, rebuilding the index", [OURS, "list"], {}, forget=["cache"])


def fill(bugs):
    from crashtriage.model.crash import Crash, Frame
    from crashtriage.pipeline import sign_and_store
    from crashtriage.store.store import Store

    chooser, crashes = random.Random(0), Store()
    for number in range(100_000):
        names = [
            f"torch::jit::pass{number % bugs}()",
            *(f"torch::jit::step{number % bugs % size}()" for size in (7, 11, 13, 17)),
        ]
        frames = [Frame(name, "libtorch_cpu.so", chooser.getrandbits(47)) for name in names]
        sign_and_store(
            crashes, Crash("crash", id=f"{chooser.getrandbits(64):016x}", source="-", signal="SIGSEGV", frames=frames)
        )


def main():
    rows = {row.__name__: row for row in (run, healthy, cores, pastes, log, store)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(rows))
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    compileall.compile_dir(ROOT / "crashtriage", quiet=1)  # as installing a wheel does
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.rows or rows:
            rows[name](Bench(Path(folder), arguments.runs))


if __name__ == "__main__":
    main()
