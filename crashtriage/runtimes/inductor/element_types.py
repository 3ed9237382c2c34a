"""A kernel trusts the types that tracing gave it. A tensor of another type is read wrongly, often past its end."""

from __future__ import annotations

import re

from crashtriage.model.crash import TensorInfo
from crashtriage.runtimes.inductor.wrapper import Step

_DTYPES = {
    "bool": "Bool",
    "uint8_t": "Byte",
    "int8_t": "Char",
    "int16_t": "Short",
    "int32_t": "Int",
    "int64_t": "Long",
    "half": "Half",
    "at::Half": "Half",
    "bfloat16": "BFloat16",
    "at::BFloat16": "BFloat16",
    "float": "Float",
    "double": "Double",
}
_PARAMETER = re.compile(r"'(?:const )?([\w:]+)\*?'")


def note_wrong_types(wrapper: str, step: Step, tensors: list[TensorInfo]) -> None:
    """The wrapper declares each kernel: cpp_fused_sum_0 = async_compile.cpp_pybinding(['const double*', ...], ..."""
    declaration = wrapper.partition(f"\n{step.kernel} = async_compile.cpp_pybinding([")[2].partition("]")[0]
    types = _PARAMETER.findall(declaration)
    arguments = step.text.partition("(")[2].rstrip(")").split(", ")
    if len(types) != len(arguments):
        return
    expected = {argument: _DTYPES.get(name) for argument, name in zip(arguments, types)}
    for tensor in tensors:
        dtype = expected.get(tensor.name or "")
        if dtype and tensor.dtype in _DTYPES.values() and tensor.dtype != dtype:
            tensor.problem = " and ".join(filter(None, (tensor.problem, f"is not the {dtype} that the kernel expects")))
