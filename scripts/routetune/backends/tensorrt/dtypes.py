"""Arrays as the bytes that an engine reads and writes."""

import math
from typing import Any

import numpy as np

from routetune.errors import ConfigError
from routetune.model.tensors import Array, dtype_named

DType = np.dtype[Any]

# By the names in trt.DataType. trt.nptype knows only those that numpy itself has.
_NUMPY_NAMES = {
    "FLOAT": "float32",
    "HALF": "float16",
    "BF16": "bfloat16",
    "FP8": "float8_e4m3fn",
    "E8M0": "float8_e8m0fnu",
    "FP4": "float4_e2m1fn",
    "INT64": "int64",
    "INT32": "int32",
    "INT8": "int8",
    "INT4": "int4",
    "UINT8": "uint8",
    "BOOL": "bool",
}
# TensorRT holds two in a byte, the first in the low bits. An array spends a byte on each.
_PACKED = ("int4", "float4_e2m1fn")


def numpy_type(tensor: str, trt_name: str) -> DType:
    if trt_name not in _NUMPY_NAMES:
        raise ConfigError(f"'{tensor}' has TensorRT's type {trt_name}, which is not supported.")
    return dtype_named(_NUMPY_NAMES[trt_name])


def byte_count(shape: tuple[int, ...], dtype: DType) -> int:
    count = math.prod(shape)
    return (count + 1) // 2 if dtype.name in _PACKED else count * dtype.itemsize


def to_bytes(tensor: str, array: Array, dtype: DType) -> Array:
    """The parser narrows some types, so `dtype` need not be the array's own."""
    with np.errstate(over="ignore"):
        typed = array.astype(dtype, order="C", copy=False)
    if dtype != array.dtype and dtype.kind in "iu" and not np.array_equal(typed, array):
        raise ConfigError(f"TensorRT takes '{tensor}' as {dtype.name}, and its values do not fit.")
    content = typed.reshape(-1).view(np.uint8)
    if dtype.name not in _PACKED:
        return content
    nibbles = np.pad(content & 0x0F, (0, content.size % 2))
    packed: Array = nibbles[0::2] | nibbles[1::2] << 4
    return packed


def from_bytes(content: Array, shape: tuple[int, ...], dtype: DType) -> Array:
    if dtype.name in _PACKED:
        content = np.stack([content & 0x0F, content >> 4], axis=1).reshape(-1)[: math.prod(shape)]
    return content.view(dtype).reshape(shape)
