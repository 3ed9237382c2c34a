"""In real gdb."""

import ast
import sys
from pathlib import Path

from tests.support import ROOT, crashtriage, gdb_output


def debug(core, *commands):
    result = crashtriage("debug", core, "--", "-batch", *(f"-ex={command}" for command in commands))
    assert "Python Exception" not in result.stderr
    return result.stdout


def test_printers_and_commands(segment_core):
    output = debug(
        segment_core,
        "ct-explain",
        "frame function main",
        "print *segment",
        "print *segment->outputs_._M_impl._M_start[0]",
        "print segment->nodes_._M_impl._M_start[6]",
        "print *graph._M_ptr",
        "ct-decode (long)segment->outputs_._M_impl._M_start[0]",
        "ct-decode segment 4096",
    )
    explained, segment, value, pointer, graph = output.split("\n$")
    assert "c10::Error: The size of tensor a (2)" in explained
    assert "%offsets.1 is Float[3, 3] on cpu" in explained and "<--- HERE" in explained
    assert segment.startswith("1 = SegmentedBlock 182: target TensorRT, 8 nodes, 0 inputs, 1 output")
    assert "%grid.1 : Tensor = aten::rand(" in segment
    assert value.startswith("2 = %8 : Tensor = aten::relu(%7)")
    assert " = aten::add(" in pointer and "\n" not in pointer
    assert graph.startswith("4 = graph(%self.1 : __torch__.")
    assert graph.splitlines()[-2].startswith("%8 : Tensor = aten::relu")
    assert graph.splitlines()[-1] == "0x1000 is unreadable as segment."


def test_tensors_and_ivalues_through_the_source_line(driver):
    source = crashtriage("debug").stdout.strip()
    names = ("tensor", "boxed", "number", "truth", "text", "sizes", "pair", "device")
    commands = [source, "set auto-solib-add off", "run", *(f"print {name}" for name in names)]
    output = gdb_output(*(f"-ex={command}" for command in commands), driver("values_driver", "-g", "-O0")[0])
    printed = [line.partition(" = ")[2] for line in output.splitlines() if line.startswith("$")]
    assert printed == [
        "Half[2, 3] on cpu",
        "Half[2, 3] on cpu",
        "7",
        "True",
        '"anchors"',
        "[4, 5]",
        "(1.5, None)",
        "cuda:1",
    ]


def test_what_gdb_imports_is_python_38_and_standard_library():
    listing = "python import sys; print(*(getattr(m, '__file__', '') or '' for m in list(sys.modules.values())))"
    loaded = gdb_output("-ex", f"source {ROOT / 'gdb_scripts/load.py'}", "-ex", listing).split()
    ours = [Path(path) for path in loaded if path.startswith(str(ROOT))]
    assert len(ours) > 10
    for path in ours:
        tree = ast.parse(path.read_text(), feature_version=(3, 8))
        imported = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
        imported |= {alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names}
        assert {name.partition(".")[0] for name in imported} <= {
            *sys.stdlib_module_names,
            "gdb",
            "gdb_scripts",
            "crashtriage",
        }
