"""How the names of kernels and operators are spelled, for the frame actions `wrapper`, `kernel` and `operator`."""

import re

from crashtriage.signature.names import LONGEST_NAME, Name, normalise

OPERATOR_PREFIX = "aten::"
_KERNEL_NAMESPACE = "at::native::"
# In callback_fn<at::native::AVX2::VectorizedLoop2d<at::native::(anonymous namespace)::add_kernel(..., it is add_kernel.
_KERNEL_IN_ARGUMENTS = re.compile(
    r"at::native::(?:\w+::|\(anonymous namespace\)::){0,6}(?!VectorizedLoop|Vectorized)(\w+)(?:<[^()]{0,300}>)?\("
)
# In std::_Function_handler<bool (Ctx*), impl::{lambda(Ctx*)#3}>::_M_invoke, it is impl::{lambda(Ctx*)#3}.
_CALLBACK = re.compile(r"\), ([\w:]+(?:\(anonymous namespace\)::[\w:]*)?(?:\(.{0,400}?\)::)?\{lambda.*)>::_M_invoke")
_KERNEL_SUFFIX = re.compile(r"_kernel(_impl|_cpu|_cuda)?$")
_OVERLOAD_SUFFIX = re.compile(r"_+([A-Z]\w*|out|dim\w*|int|)$")  # the _Tensor of sub_Tensor


def is_kernel_code(name: str) -> bool:
    return name.startswith(_KERNEL_NAMESPACE)


def is_kernel_entry(name: str) -> bool:
    return _KERNEL_SUFFIX.search(name) is not None


def operator_name(function: str) -> str:
    """at::_ops::sub_Tensor::call gives sub."""
    return _OVERLOAD_SUFFIX.sub("", function.split("::")[2]).strip("_")


def wrapped_name(function: str) -> Name | None:
    """The kernel or callback that was inlined into a generic wrapper, from the wrapper's template arguments."""
    arguments = function[:LONGEST_NAME].partition("<")[2]
    if kernel := _KERNEL_IN_ARGUMENTS.search(arguments):
        return Name(_KERNEL_NAMESPACE + kernel[1])
    callback = _CALLBACK.search(arguments, 0, 3000)
    return normalise(callback[1]) if callback else None
