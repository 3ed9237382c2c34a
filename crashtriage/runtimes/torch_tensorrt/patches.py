"""Runs in the user's Python: changes to Torch-TensorRT."""

from __future__ import annotations

import functools
import itertools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crashtriage.rules.patches import Patches, Probe

VERBOSE_FLAGS = {"torchtrtc": "--verbose"}
# In a node's `meta`, which follows it through partitioning, while its name may not. The value is like "0:erf".
_KEY = "crashtriage_key"
_NOT_OPERATORS = ("prim::", "_operator.getitem")


def _verbose(module: Any, probe: Probe) -> None:
    import logging

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
    for name in ("torch_tensorrt", "torch_tensorrt [TensorRT Conversion Context]"):
        logger = logging.getLogger(name)
        logger.setLevel(logging.DEBUG)
        logger.addHandler(handler)
        logger.propagate = False
    module.logging.debug().__enter__()
    probe.note("verbose")


def _with_options(given: dict[str, Any], entry: str, probe: Probe) -> dict[str, Any]:
    """The user's options with ours, just as if they had typed them. Theirs are noted."""
    import torch

    theirs = {name: given.get(name) for name in ("min_block_size", "optimization_level", "require_full_compilation")}
    theirs["torch_executed_ops"] = sorted(map(_operator_name, given.get("torch_executed_ops") or ()))
    theirs["enabled_precisions"] = sorted(map(str, given.get("enabled_precisions") or ()))
    probe.note("compile", {"entry": entry, "caller": probe.caller(), **theirs})
    ours = dict(probe.setting.get("options", {}))
    if "torch_executed_ops" in ours:
        container = list if entry == "torchscript" else set
        ours["torch_executed_ops"] = container([*theirs["torch_executed_ops"], *ours["torch_executed_ops"]])  # type: ignore[misc]
    if "enabled_precisions" in ours:
        ours["enabled_precisions"] = {getattr(torch, name) for name in ours["enabled_precisions"]}
    return {**given, **ours}


def _operator_name(target: Any) -> str:
    """As `torch_executed_ops` spells it: torch.ops.aten.erf.default."""
    from torch.fx.node import _get_qualified_name

    return target if isinstance(target, str) else str(_get_qualified_name(target))


def _dynamo_compiler(module: Any, probe: Probe) -> None:
    compile_program, compile_module, graphs = module.compile, module.compile_module, itertools.count()

    @functools.wraps(compile_program)
    def compile_with_options(*arguments: Any, **options: Any) -> Any:
        return compile_program(*arguments, **_with_options(options, "dynamo", probe))

    @functools.wraps(compile_module)
    def compile_marked_module(gm: Any, *arguments: Any, **options: Any) -> Any:
        index = next(graphs)
        nodes = [node for node in gm.graph.nodes if node.op == "call_function"]
        for node in nodes:
            node.meta[_KEY] = f"{index}:{node.name}"
        probe.note("graph", [_described(node) for node in nodes if _operator_name(node.target) not in _NOT_OPERATORS])
        return compile_module(gm, *arguments, **options)

    module.compile, module.compile_module = compile_with_options, compile_marked_module


def _described(node: Any) -> dict[str, Any]:
    modules = list((node.meta.get("nn_module_stack") or {}).values())
    return {
        "key": node.meta[_KEY],
        "name": node.name,
        "operator": _operator_name(node.target),
        "module": modules[-1][0] if modules else None,
        "trace": node.meta.get("stack_trace"),
    }


def _backend_options(module: Any, probe: Probe) -> None:
    parse = module.parse_dynamo_kwargs

    @functools.wraps(parse)
    def parse_with_options(keywords: Any) -> Any:
        given = keywords["options"] if keywords and list(keywords) == ["options"] else keywords
        return parse(_with_options(given or {}, "backend", probe))

    module.parse_dynamo_kwargs = parse_with_options


def _keep_lines(module: Any, probe: Probe) -> None:
    """The backend traces Dynamo's graph again, and the model's lines survive that only through an interpreter."""
    export = module.aot_export_joint_simple

    def export_with_lines(gm: Any, *arguments: Any, **options: Any) -> Any:
        from torch.fx import Interpreter, traceback

        def interpreted(*inputs: Any) -> Any:
            return Interpreter(gm).run(*inputs)

        with traceback.preserve_node_meta():
            return export(interpreted, *arguments, **options)

    module.aot_export_joint_simple = export_with_lines


def _torchscript_compiler(module: Any, probe: Probe) -> None:
    compile_script = module.compile

    @functools.wraps(compile_script)
    def compile_with_options(module: Any, *arguments: Any, **options: Any) -> Any:
        nodes = [node for node in _nodes_of(module.inlined_graph) if not node.kind().startswith(_NOT_OPERATORS)]
        described = [
            {"key": str(place), "operator": node.kind(), "trace": node.sourceRange()}
            for place, node in enumerate(nodes)
        ]
        probe.note("graph", described)
        return compile_script(module, *arguments, **_with_options(options, "torchscript", probe))

    module.compile = compile_with_options


def _nodes_of(block: Any) -> list[Any]:
    nodes = []
    for node in block.nodes():
        nodes.append(node)
        for inner in node.blocks():
            nodes += _nodes_of(inner)
    return nodes


def _interpreter(module: Any, probe: Probe) -> None:
    """What really goes to TensorRT is the proof that an option has worked."""
    run = module.TRTInterpreter.run

    @functools.wraps(run)
    def run_noted(interpreter: Any, *arguments: Any, **options: Any) -> Any:
        # A partition's input has the `meta` of the node outside that makes it.
        nodes = [node for node in interpreter.module.graph.nodes if _KEY in node.meta and node.op == "call_function"]
        probe.note("converting", {node.meta[_KEY]: _foreign_converter(module.CONVERTERS.get(node)) for node in nodes})
        result = run(interpreter, *arguments, **options)
        probe.note("built")
        return result

    module.TRTInterpreter.run = run_noted


def _foreign_converter(entry: Any) -> str | None:
    """The file:line of a converter that is not one of Torch-TensorRT's own."""
    import inspect

    function = inspect.unwrap(entry[0]) if entry else None
    if not inspect.isfunction(function) or (function.__module__ or "").startswith("torch_tensorrt."):
        return None
    return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"


def _registry(module: Any, probe: Probe) -> None:
    """No option leaves a single node to Torch, but the partitioners do so with one that has no converter."""
    look_up, refused = module.ConverterRegistry.__getitem__, set(probe.setting.get("nodes", ()))

    def look_up_or_refuse(registry: Any, node: Any) -> Any:
        if getattr(node, "meta", {}).get(_KEY) in refused:
            raise KeyError(node)
        return look_up(registry, node)

    if refused:
        module.ConverterRegistry.__getitem__ = look_up_or_refuse


PATCHES: Patches = {
    "verbose": {"torch_tensorrt": _verbose},
    # The setting has `options` for the compile, and the keys of `nodes` to leave to Torch.
    "torch_tensorrt": {
        "torch_tensorrt.dynamo._compiler": _dynamo_compiler,
        "torch_tensorrt.dynamo.utils": _backend_options,
        "torch_tensorrt.dynamo.conversion._TRTInterpreter": _interpreter,
        "torch_tensorrt.dynamo.conversion._ConverterRegistry": _registry,
        "torch_tensorrt.ts._compiler": _torchscript_compiler,
    },
    "torch_tensorrt_lines": {"torch_tensorrt.dynamo.backend.backends": _keep_lines},
}
