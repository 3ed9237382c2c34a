"""The dtype, shape and device of an at::Tensor, and what is wrong with its storage. Never its contents."""

from __future__ import annotations

import math
from typing import NamedTuple

from crashtriage.memory.reader import Reader, attempt, first_valid, require, slots
from crashtriage.model.crash import TensorInfo

# c10::ScalarType and c10::DeviceType, whose numbers are frozen by serialised models.
_DTYPES = (
    *("Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double", "ComplexHalf", "ComplexFloat"),
    *("ComplexDouble", "Bool", "QInt8", "QUInt8", "QInt32", "BFloat16", "QUInt4x2", "QUInt2x4", "Bits1x8"),
    *("Bits2x4", "Bits4x2", "Bits8", "Bits16", "Float8_e5m2", "Float8_e4m3fn", "Float8_e5m2fnuz"),
    *("Float8_e4m3fnuz", "UInt16", "UInt32", "UInt64"),
    *(f"UInt{bits}" for bits in range(1, 8)),
    *(f"Int{bits}" for bits in range(1, 8)),
    *("Float8_e8m0fnu", "Float4_e2m1fn_x2"),
)
# In bytes. An element of any other type takes one.
_ELEMENT_SIZES = {
    **dict.fromkeys(("Short", "Half", "BFloat16", "Bits16", "UInt16"), 2),
    **dict.fromkeys(("Int", "Float", "ComplexHalf", "QInt32", "UInt32"), 4),
    **dict.fromkeys(("Long", "Double", "ComplexFloat", "UInt64"), 8),
    "ComplexDouble": 16,
}
_DEVICES = {0: "cpu", 1: "cuda", 6: "hip", 9: "xla", 10: "vulkan", 12: "xpu", 13: "mps", 14: "meta", 15: "hpu"}
_INLINE_RANK, _SIZES_AND_STRIDES = 5, 88
# A StorageImpl's first members are a DataPtr (data, deleter, context, device) and the size in bytes.
_STORAGE_DEVICE, _STORAGE_SIZE = 24, 32

# The parts of `TensorInfo.problem`, which causes.toml looks for.
RELEASED = "has no storage"
NULL_DATA = "has a null data pointer"
HOLDS_FAULT = "holds the fault address"


class _Layout(NamedTuple):
    dtype: str
    sizes: list[int]
    device: str
    reach: range  # the bytes of its storage that its offset, sizes and strides span


def dtype_name(number: int) -> str:
    require(number < 64)
    return _DTYPES[number] if number < len(_DTYPES) else f"ScalarType{number}"


def device_at(reader: Reader, address: int) -> str:
    kind, index = reader.unpack("Bb", address)
    require(kind < 32 and index >= -1)
    return _DEVICES.get(kind, f"device{kind}") + (f":{index}" if index >= 0 else "")


def is_tensor(reader: Reader, implementation: int) -> bool:
    return "TensorImpl" in reader.class_of(implementation)


def tensor_at(reader: Reader, implementation: int, fault_address: int | None = None) -> TensorInfo:
    """`implementation` is the TensorImpl that an at::Tensor points at."""
    require(is_tensor(reader, implementation))
    if reader.class_of(implementation) == "c10::UndefinedTensorImpl":
        return TensorInfo(dtype="Undefined")
    layout = first_valid(lambda address: _layout_at(reader, address), slots(implementation, 40, 112))
    problem = attempt(lambda: _problem(reader, implementation, layout, fault_address), None)
    return TensorInfo(None, layout.dtype, layout.sizes, layout.device, problem)


def holds_fault(tensor: TensorInfo) -> bool:
    return HOLDS_FAULT in (tensor.problem or "")


def _layout_at(reader: Reader, address: int) -> _Layout:
    rank = reader.word(address)
    require(rank <= 64)
    if rank <= _INLINE_RANK:
        sizes, strides = reader.words(address + 8, rank), reader.words(address + 8 + 8 * _INLINE_RANK, rank)
    else:
        both = reader.words(reader.word(address + 8), 2 * rank)
        sizes, strides = both[:rank], both[rank:]
    offset, element_count, number = reader.unpack("qQH", address + _SIZES_AND_STRIDES)
    # The stored element count confirms that these words are the sizes.
    require(element_count == math.prod(sizes) and max(sizes, default=0) < 1 << 48)
    device = address + _SIZES_AND_STRIDES + 18
    if reader.read(device + 2, 1) != b"\1":  # before torch 2.2, an optional had its flag first
        require(reader.engaged(device))
        device += 1
    dtype = dtype_name(number)
    element_size = _ELEMENT_SIZES.get(dtype, 1)
    last = offset + sum((size - 1) * stride for size, stride in zip(sizes, strides))
    reach = range(offset * element_size, (last + 1) * element_size) if element_count else range(0)
    return _Layout(dtype, list(sizes), device_at(reader, device), reach)


def _problem(reader: Reader, implementation: int, layout: _Layout, fault_address: int | None) -> str | None:
    # Sparse, nested and wrapped tensors keep their data elsewhere, and meta and fake ones have none.
    if reader.class_of(implementation) != "c10::TensorImpl" or layout.device == "meta" or not layout.reach:
        return None
    require(layout.dtype in _DTYPES)
    storage = reader.members_of(reader.checked(reader.word(reader.members_of(implementation)), "c10::StorageImpl"))
    require(device_at(reader, storage + _STORAGE_DEVICE) == layout.device)
    data, size = reader.word(storage), reader.signed(storage + _STORAGE_SIZE)
    require(size >= 0)  # a symbolic size is stored as a negative number
    problems = []
    if size == 0:
        problems.append(RELEASED)
    elif size < layout.reach.stop:
        problems.append(f"needs {layout.reach.stop} bytes of storage but has {size}")
    elif data == 0:
        problems.append(NULL_DATA)
    if fault_address is not None and fault_address - data in layout.reach:
        problems.append(HOLDS_FAULT)
    return " and ".join(problems) or None


def describe(tensor: TensorInfo) -> str:
    return "Tensor(undefined)" if tensor.shape is None else f"{tensor.dtype}{tensor.shape} on {tensor.device}"
