"""Time whole processes, taking turns, so that a busy moment on the machine costs each of them alike."""

import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
PYTHON = sys.executable
OURS = str(Path(PYTHON).with_name("crashtriage"))
COLD = ("store", "cache")
_GOOD_ENDINGS = (0, -signal.SIGSEGV, 128 + signal.SIGSEGV)  # `run` ends as its program did


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float  # the peak of its largest process


class Bench:
    def __init__(self, folder, runs):
        self.folder, self.runs = folder, runs
        self.environment = {
            **os.environ,
            "CRASHTRIAGE_HOME": str(folder / "store"),
            "XDG_CACHE_HOME": str(folder / "cache"),
        }
        self.environment.pop("PYTHONUNBUFFERED", None)

    def once(self, command, forget=COLD):
        for name in forget:
            shutil.rmtree(self.folder / name, ignore_errors=True)
        started = time.perf_counter()
        process = subprocess.Popen(
            command, env=self.environment, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in _GOOD_ENDINGS:  # failing is often quicker than working
            sys.exit(f"status {process.returncode} from: {' '.join(map(str, command[:8]))}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

    def medians(self, commands, forget=COLD):
        """The cost of each command, after a round that warms the system's file cache."""
        rounds = [[self.once(command, forget) for command in commands] for _ in range(self.runs + 1)]
        return [_median(costs) for costs in zip(*rounds[1:], strict=True)]

    def row(self, title, ours, peers, forget=COLD):
        own, *others = self.medians([ours, *peers.values()], forget)
        print(f"{title:44} {_times(own)} {own.megabytes:4.0f} MB")
        for name, other in zip(peers, others, strict=True):
            print(f"    {name:40} {_times(other)} {other.seconds / own.seconds:5.2f}x ours")
        sys.stdout.flush()


def _median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def _times(cost):
    return f"{cost.seconds:6.2f} s ({cost.processor_seconds:5.2f} s of processor time)"
