"""Runs in the user's Python: changes to PyTorch's thread pool and to `torch.compile`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crashtriage.rules.patches import Patches, Probe

_OWN_NAMESPACES = ("aten", "prims", "inductor", "quantized", "_c10d_functional", "higher_order")


def _one_thread(torch: Any, probe: Probe) -> None:
    set_count = torch.set_num_threads

    def set_one(count: int) -> None:
        if count > 1:
            probe.note("changed", probe.caller())
        set_count(1)

    torch.set_num_threads = set_one


def _change_backend(torch: Any, probe: Probe) -> None:
    """The setting is a backend's name, "none" for no compile at all, or "check_fakes"."""
    compile_model = torch.compile

    def backend(graph: Any, inputs: Any) -> Any:
        """A pass means something only if this was called."""
        probe.note("compiled")
        probe.note("custom_operators", [str(node.target) for node in graph.graph.nodes if _is_custom(node.target)])
        if probe.setting == "check_fakes":
            return _checking_backend(probe)(graph, inputs)
        return torch._dynamo.lookup_backend(probe.setting)(graph, inputs)

    @functools.wraps(compile_model)
    def compile_otherwise(*arguments: Any, **options: Any) -> Any:
        if options.get("backend") not in (None, "inductor"):
            return compile_model(*arguments, **options)
        probe.note(
            "call", {"caller": probe.caller(), "tuned": [key for key in ("mode", "options") if options.get(key)]}
        )
        if probe.setting == "none":
            probe.note("compiled")
            return compile_model(*arguments, **{**options, "disable": True})
        return compile_model(*arguments, **{**options, "backend": backend, "mode": None, "options": None})

    torch.compile = compile_otherwise


def _is_custom(target: Any) -> bool:
    qualified = getattr(target, "_qualified_op_name", None) or getattr(target, "_name", None)
    return isinstance(qualified, str) and "::" in qualified and qualified.partition("::")[0] not in _OWN_NAMESPACES


def _checking_backend(probe: Probe) -> Any:
    """Like aot_eager, but what each custom operator returns is compared with what its fake promised."""
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.aot_autograd import make_boxed_func
    from torch.fx import Interpreter

    def checked(graph: Any, inputs: Any) -> Any:
        def run(*arguments: Any) -> Any:
            interpreter: Any = Interpreter(graph)
            run_node = interpreter.run_node

            def run_and_compare(node: Any) -> Any:
                result = run_node(node)
                if _is_custom(node.target):
                    _compare(node, result, probe)
                return result

            interpreter.run_node = run_and_compare
            return interpreter.run(*arguments)

        return make_boxed_func(run)

    return aot_autograd(fw_compiler=checked)


def _compare(node: Any, result: Any, probe: Probe) -> None:
    from torch import Tensor
    from torch.utils._pytree import tree_leaves

    operator = node.target._schema.name
    probe.note("checked", operator)
    for real, fake in zip(tree_leaves(result), tree_leaves(node.meta.get("val"))):
        if isinstance(real, Tensor) and isinstance(fake, Tensor) and (difference := _difference(real, fake)):
            aspect, has, promised = difference
            wrong = {"operator": operator, "aspect": aspect, "real": str(has), "fake": str(promised)}
            probe.note("wrong_fake", {**wrong, "place": _place_of_fake(operator)})


def _difference(real: Any, fake: Any) -> tuple[str, Any, Any] | None:
    def known(numbers: Any) -> list[Any]:
        """A symbolic size is known only for the first inputs, so it matches any."""
        return [number if isinstance(number, int) else None for number in numbers]

    if real.dtype != fake.dtype:
        return "dtype", real.dtype, fake.dtype
    if real.device.type != fake.device.type:
        return "device", real.device, fake.device
    if real.dim() != fake.dim() or any(said not in (None, size) for size, said in zip(real.shape, known(fake.shape))):
        return "shape", list(real.shape), list(fake.shape)
    strides = zip(real.shape, real.stride(), known(fake.stride()))
    if real.numel() and any(size > 1 and said not in (None, stride) for size, stride, said in strides):
        return "strides", list(real.stride()), list(fake.stride())
    return None


def _place_of_fake(operator: str) -> str | None:
    from torch._library import custom_ops, simple_registry

    fake = getattr(custom_ops.OPDEFS.get(operator), "_abstract_fn", None)
    if fake is not None:
        return f"{fake.__code__.co_filename}:{fake.__code__.co_firstlineno}"
    return getattr(simple_registry.singleton.find(operator).fake_impl.kernel, "source", None)


PATCHES: Patches = {"torch_threads": {"torch": _one_thread}, "torch_backend": {"torch": _change_backend}}
