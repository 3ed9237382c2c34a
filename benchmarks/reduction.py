"""Trials and final size beside Polygraphy's `debug reduce`, on 500-node models and the stand-in compiler.

Usage: python -m benchmarks.reduction
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

from fixtures.onnx_models import PATTERN, chain

TOOLS = Path(sys.executable).parent
MODELS = {"adjacent": ((300, 301, 302), ""), "at the start": ((1, 2, 3), ""), "spread out": ((40, 222, 460), "--far")}


def reducers(check):
    polygraphy = [
        TOOLS / "polygraphy",
        "debug",
        "reduce",
        "model.onnx",
        "-o",
        "small.onnx",
        "--model-input-shapes",
        "image:[1,256]",
    ]
    return {
        "crashtriage": [TOOLS / "crashtriage", "reduce", "model.onnx", "-o", "small.onnx", "--", *check, "{}"],
        "polygraphy": [*polygraphy, "--check", *check, "polygraphy_debug.onnx"],
    }


def main():
    source = Path(__file__).parent.parent / "fixtures/stand_in_compiler.c"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        subprocess.run(["gcc", "-O1", source, "-o", "compiler"], check=True)
        for title, (places, flag) in MODELS.items():
            onnx.save(chain(500, places), "model.onnx")
            for name, command in reducers(["sh", "-c", f'ulimit -c 0; echo >>trials; ./compiler "$0" {flag}']).items():
                Path("trials").write_text("")
                Path("small.onnx").unlink(missing_ok=True)
                subprocess.run(command, capture_output=True, env={**os.environ, "CRASHTRIAGE_HOME": folder})
                operators = [node.op_type for node in onnx.load("small.onnx").graph.node]
                bug = "the same bug" if set(PATTERN) <= set(operators) else "drifted to the other bug"
                print(
                    f"{title:14} {name:12} {len(Path('trials').read_text()):3} trials, {len(operators):3} nodes, {bug}"
                )


if __name__ == "__main__":
    main()
