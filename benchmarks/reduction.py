"""Search trials and final size beside Polygraphy's `debug reduce`, with the stand-in compiler.

Usage: python -m benchmarks.reduction [SEED], or python -m benchmarks.reduction scale
"""

import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

from fixtures.onnx_models import PATTERN, chain

TOOLS = Path(sys.executable).parent
REDUCE = [TOOLS / "crashtriage", "reduce", "model.onnx", "-o", "small.onnx"]
POLYGRAPHY = [TOOLS / "polygraphy", "debug", "reduce", "model.onnx", "-o", "small.onnx"]
# The number of nodes, the places of the three guilty ones, and the compiler's option.
FIXED = {
    "adjacent": (500, (300, 301, 302), ""),
    "at the start": (500, (1, 2, 3), ""),
    "spread out": (500, (40, 222, 460), "--far"),
}
SIZES = (30, 100, 300, 1000, 3000)


def drawn(seed):
    """Two models of each size, with the pattern at a random place."""
    chooser = random.Random(seed)
    for size in SIZES * 2:
        start = chooser.randrange(1, size - 3)
        yield f"{start} of {size}", (size, range(start, start + 3), "")


def ours(check):
    progress = subprocess.run([*REDUCE, "--", *check, "{}"], capture_output=True, text=True, check=True).stderr
    return int(re.search(r"after (\d+) search trial", progress)[1])


def polygraphy(check):
    Path("trials").write_text("")
    shapes = ["--model-input-shapes", "image:[1,256]"]
    subprocess.run([*POLYGRAPHY, *shapes, "--check", *check, "polygraphy_debug.onnx"], capture_output=True)
    return len(Path("trials").read_text())


def compare(seed):
    for number, (title, (size, places, option)) in enumerate([*FIXED.items(), *drawn(seed)]):
        onnx.save(chain(size, places, seed=0 if title in FIXED else seed + number), "model.onnx")
        check = ["sh", "-c", f'ulimit -c 0; echo >>trials; ./compiler "$0" {option}']
        for reducer in (ours, polygraphy):
            Path("small.onnx").unlink(missing_ok=True)
            trials = reducer(check)
            operators = [node.op_type for node in onnx.load("small.onnx").graph.node]
            bug = "the same bug" if set(PATTERN) <= set(operators) else "drifted to the other bug"
            print(f"{title:14} {reducer.__name__:12} {trials:3} trials, {len(operators):4} nodes, {bug}", flush=True)


def scale():
    """The stand-in compiler is quadratic, so here a search for the guilty node's name takes its place."""
    for size in (5_000, 50_000):
        onnx.save(chain(size, (size * 9 // 10,)), "model.onnx")
        onnx.save(chain(5, (1, 2, 3)), "crashing.onnx")
        check = ["sh", "-c", '! grep -qa "\x03Erf" "$0" || ./compiler crashing.onnx', "{}"]
        process = subprocess.Popen([*REDUCE, "--", *check], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        summary = re.search(rb"has (.* search trials?)", process.stderr.read())[1].decode()
        usage = os.wait4(process.pid, 0)[2]
        print(f"{summary}: {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss // 1024} MB")


def main(choice="1"):
    source = Path(__file__).parent.parent / "fixtures/stand_in_compiler.c"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["CRASHTRIAGE_HOME"] = folder
        subprocess.run(["gcc", "-O1", source, "-o", "compiler"], check=True)
        if choice == "scale":
            scale()
        else:
            compare(int(choice))


if __name__ == "__main__":
    main(*sys.argv[1:])
