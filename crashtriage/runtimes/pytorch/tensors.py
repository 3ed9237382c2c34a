"""The dtype, shape and device of an at::Tensor. Never its contents."""

from __future__ import annotations

import math

from crashtriage.memory.reader import Reader, first_valid, require, slots
from crashtriage.model.crash import TensorInfo

# c10::ScalarType and c10::DeviceType, whose numbers are frozen by serialised models.
_DTYPES = (
    *("Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double", "ComplexHalf", "ComplexFloat"),
    *("ComplexDouble", "Bool", "QInt8", "QUInt8", "QInt32", "BFloat16", "QUInt4x2", "QUInt2x4", "Bits1x8"),
    *("Bits2x4", "Bits4x2", "Bits8", "Bits16", "Float8_e5m2", "Float8_e4m3fn", "Float8_e5m2fnuz"),
    *("Float8_e4m3fnuz", "UInt16", "UInt32", "UInt64"),
)
_DEVICES = {0: "cpu", 1: "cuda", 6: "hip", 9: "xla", 10: "vulkan", 12: "xpu", 13: "mps", 14: "meta", 15: "hpu"}
_INLINE_RANK, _SIZES_AND_STRIDES = 5, 88


def dtype_name(number: int) -> str:
    require(number < 64)
    return _DTYPES[number] if number < len(_DTYPES) else f"ScalarType{number}"


def device_at(reader: Reader, address: int) -> str:
    kind, index = reader.unpack("Bb", address)
    require(kind < 32 and index >= -1)
    return _DEVICES.get(kind, f"device{kind}") + (f":{index}" if index >= 0 else "")


def is_tensor(reader: Reader, implementation: int) -> bool:
    return "TensorImpl" in reader.class_of(implementation)


def tensor_at(reader: Reader, implementation: int) -> TensorInfo:
    """`implementation` is the TensorImpl that an at::Tensor points at."""
    require(is_tensor(reader, implementation))
    if reader.class_of(implementation) == "c10::UndefinedTensorImpl":
        return TensorInfo(dtype="Undefined")

    def with_sizes_at(address: int) -> TensorInfo:
        rank = reader.word(address)
        require(rank <= 64)
        sizes = reader.words(address + 8 if rank <= _INLINE_RANK else reader.word(address + 8), rank)
        _, element_count, dtype = reader.unpack("qQH", address + _SIZES_AND_STRIDES)
        device = address + _SIZES_AND_STRIDES + 18
        # The stored element count confirms that these words are the sizes.
        require(element_count == math.prod(sizes) and max(sizes, default=0) < 1 << 48)
        if reader.read(device + 2, 1) != b"\1":  # before torch 2.2, an optional had its flag first
            require(reader.engaged(device))
            device += 1
        return TensorInfo(None, dtype_name(dtype), list(sizes), device_at(reader, device))

    return first_valid(with_sizes_at, slots(implementation, 40, 112))


def describe(tensor: TensorInfo) -> str:
    return "Tensor(undefined)" if tensor.shape is None else f"{tensor.dtype}{tensor.shape} on {tensor.device}"
