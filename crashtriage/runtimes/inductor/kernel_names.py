"""Inductor names a kernel by its operators, each once and joined by underscores, and then a counter."""

from __future__ import annotations

import re

from crashtriage.model.crash import Node
from crashtriage.model.enums import NodeRuntime

# cpp_fused_add_relu_2 and triton_red_fused_mul_sin_sum_0.
_KERNEL = re.compile(r"(?:cpp|triton_[a-z]{3})_fused_(\w{1,400}?)_\d+")
# Only a list can tell an operator's own underscores from those between operators. The others are split into words.
_LONG_NAMES = (
    r"native_(?:layer|group|batch)_norm(?:_legit)?(?:_no_training|_functional)?|native_dropout|log_softmax|to_copy"
    r"|unsafe_(?:masked_)?(?:index(?:_put)?|view)|index_(?:put|select|add|copy)|(?:slice|select)_scatter|scatter_add"
    r"|masked_(?:fill|scatter)|nll_loss_(?:forward|backward)|(?:adaptive_)?(?:max|avg)_pool\dd(?:_with_indices)?"
    r"|constant_pad_nd|leaky_relu|clamp_m(?:in|ax)|(?:zeros|ones|full|empty|rand)_like|new_(?:zeros|ones|full)"
    r"|(?:logical|bitwise)_(?:and|or|not|xor)|scalar_tensor|floor_divide|var_mean|linalg_vector_norm|lift_fresh"
    r"|embedding_dense|scaled_dot_product_[a-z]+_attention|split_with_sizes|repeat_interleave|as_strided"
    r"|convert_element_type"
)
# An operator may begin with an underscore, as _softmax does.
_OPERATOR = re.compile(rf"(_?(?:{_LONG_NAMES}|[A-Za-z0-9]+)(?:_backward(?:_data)?)?)(?:_|$)")


def node_of_kernel(name: str) -> Node | None:
    kernel = _KERNEL.fullmatch(name)
    if kernel is None:
        return None
    return Node(", ".join(_OPERATOR.findall(kernel[1])), runtime=NodeRuntime.INDUCTOR, name=name)
