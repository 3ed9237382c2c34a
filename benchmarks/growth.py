"""Analyse each kind of input at a usual size and at ten times that. Time and memory should grow tenfold at most.

Usage: python -m benchmarks.growth [KIND...]
"""

import string
import sys
import tempfile
from pathlib import Path

from benchmarks.speed import write_pastes
from benchmarks.timing import FIXTURES, OURS, Bench

_ASSERTION = (
    "/pytorch/aten/src/ATen/native/cuda/Indexing.cu:1515: indexSelectLargeIndex: block: [{},0,0], thread: [{},0,0] "
    "Assertion `srcIndex < srcSelectDimSize` failed.\n"
)
_TRACEBACK = 'Traceback (most recent call last):\n  File "/srv/app/train.py", line {}, in step\n    run(batch)\n{}\n'
_TIMEOUT = (
    "[rank{0}]:[E104 11:02:03.123456789 ProcessGroupNCCL.cpp:616] [Rank {0}] Watchdog caught collective operation "
    "timeout: WorkNCCL(SeqNum=41, OpType=ALLREDUCE, NumelIn=1024, NumelOut=1024, Timeout(ms)=600000) ran for 600031 "
    "milliseconds before timing out.\n"
)
_SEGFAULT = (FIXTURES / "logs/torchscript-segfault-gdb.log").read_text()


def _word(number):
    """Messages that differ only in their digits would count as one."""
    return "".join(string.ascii_lowercase[int(digit)] for digit in str(number))


def assertions(path, count):
    with path.open("w") as log:
        log.writelines(_ASSERTION.format(*divmod(number, 128)) for number in range(count))
        log.write(_TRACEBACK.format(8, "RuntimeError: CUDA error: device-side assert triggered"))


def one_bug(path, count):
    path.mkdir()
    for number in range(count):
        (path / f"{number}.txt").write_text(f"run {number}\n{_stack(5)}")


def ranks(path, count):
    path.mkdir()
    (path / "rank0.log").write_text(_SEGFAULT)
    for rank in range(1, count):
        (path / f"rank{rank}.log").write_text(_TIMEOUT.format(rank))


def errors(path, count):
    line = "[01/04/2027-11:02:03] [TRT] [E] Error Code 4: Internal Error (layer_{}: could not compute its shape)\n"
    path.write_text("".join(line.format(_word(number)) for number in range(count)))


def tracebacks(path, count):
    message = "RuntimeError: CUDA error: an illegal memory access was encountered in {}"
    path.write_text("".join(_TRACEBACK.format(number, message.format(_word(number))) for number in range(count)))


def line(path, megabytes):
    with path.open("w") as log:
        log.writelines("error: 0.25, tensor(" * 50_000 for _ in range(megabytes))
        log.write(f"\n{_SEGFAULT}")


def frames(path, count):
    path.write_text(_stack(count))


def _stack(depth):
    row = "#{0}  0x00007f00{0:08x} in visit_{1}(Node*) () from /usr/lib/libpasses.so\n"
    rows = "".join(row.format(number, _word(number)) for number in range(depth))
    return f"Program received signal SIGSEGV, Segmentation fault.\n{rows}"


# What each counts, how it is written, its usual size, and any options.
_KINDS = {
    "assertions": ("repeated device assertions", assertions, 100_000),
    "pastes": ("pastes", write_pastes, 1000),
    "one-bug": ("pastes of one bug, as JSON", one_bug, 1000, "--json"),
    "ranks": ("logs of one job's ranks", ranks, 100),
    "errors": ("logged errors in one log", errors, 1000),
    "tracebacks": ("tracebacks in one log", tracebacks, 500),
    "line": ("MB in one line", line, 10),
    "frames": ("frames in one stack", frames, 2000),
}


def main():
    for kind in sys.argv[1:] or _KINDS:
        counted, write, usual, *options = _KINDS[kind]
        for size in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder, "input"), size)
                cost = Bench(Path(folder), runs=1).once([OURS, "analyze", *options, "input"])
            title = f"{size:,} {counted}"
            print(f"{title:40} {cost.processor_seconds:6.2f} s of processor time {cost.megabytes:5.0f} MB", flush=True)


if __name__ == "__main__":
    main()
