"""A generated kernel is named by its operators, in alphabetical order, and a counter: cpp_fused_add_mul_sigmoid_1."""

from __future__ import annotations

import re
from functools import lru_cache

from crashtriage.model.crash import Frame, Node
from crashtriage.model.enums import NodeRuntime

KERNEL_NAME = re.compile(r"(?P<family>cpp|triton(?:_[a-z]{3})?)_fused(?P<operators>_\w{1,400}?)??_\d+")
# The name joins operators with the same "_" that many of them hold. Any word that is not in these stands alone.
_COMPOUND_OPERATORS = r"""
    _?adaptive_(?:avg|max)_pool\dd (?:avg|max)_pool\dd(?:_with_indices)? _?(?:log_|safe_)?softmax
    log_sigmoid_forward _?native_(?:layer|group|batch)_norm(?:_legit(?:_no_training|_functional)?)? native_dropout
    _fused_rms_norm _to_copy _unsafe_(?:view|index_put|index|masked_index) constant_pad_nd
    (?:reflection|replication)_pad\dd _scaled_dot_product_[a-z]+_attention(?:_for_cpu)? _scaled_mm
    (?:bitwise|logical)_(?:and|or|xor|not) clamp_(?:min|max) scatter_(?:add|reduce)
    index_(?:add|put|select|copy|fill) (?:slice|select|masked)_scatter masked_fill
    (?:zeros|ones|full|empty|rand|randn)_like new_(?:zeros|ones|full|empty) floor_divide leaky_relu var_mean
    linalg_vector_norm lift_fresh scalar_tensor split_with_sizes as_strided repeat_interleave nan_to_num
    embedding_dense nll_loss(?:_forward)? mse_loss grid_sampler_\dd pixel_(?:un)?shuffle upsample_[a-z]+\dd
    convert_element_type
"""
_OPERATOR = re.compile(rf"_((?:{'|'.join(_COMPOUND_OPERATORS.split())}|_?[^_]+)(?:_backward(?:_data)?)?)(?=_|$)")
_SYMBOL_SUFFIX = re.compile(r"[.( ].*")
_DEEPEST_KERNEL = 12


@lru_cache(maxsize=1024)
def operators_of(kernel: str) -> list[str]:
    match = KERNEL_NAME.fullmatch(kernel)
    return _OPERATOR.findall(match["operators"] or "") if match else []


def node_of_kernel(kernel: str) -> Node | None:
    """None for a name that Inductor did not make."""
    if not KERNEL_NAME.fullmatch(kernel):
        return None
    return Node(", ".join(operators_of(kernel)) or "kernel", runtime=NodeRuntime.INDUCTOR, name=kernel)


def without_counter(kernel: str) -> str:
    """The counter moves when a layer is added. It stays only where nothing else names the kernel."""
    return kernel.rpartition("_")[0] if operators_of(kernel) else kernel


def kernel_on_stack(frames: list[Frame]) -> Node | None:
    """AOTInductor's symbols are its kernels' names, also in the part that a worker runs: NAME._omp_fn.0."""
    names = (_SYMBOL_SUFFIX.sub("", frame.function or "") for frame in frames[:_DEEPEST_KERNEL])
    return next(filter(None, (node_of_kernel(name) for name in names if name.startswith("cpp_"))), None)
