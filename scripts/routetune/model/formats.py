"""Reads one array from a file as users have it. Nothing is ever unpickled."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from routetune.errors import ConfigError
from routetune.files import read_user_bytes
from routetune.model.graph import Port
from routetune.model.shapes import written
from routetune.model.tensors import Array, dtype_named

Dims = Sequence[int | str]  # text for a dimension that is open
_RAW = (".bin", ".dat", ".raw", "")


def is_archive(path: Path) -> bool:
    """Whether it is an .npz file, which names its arrays."""
    return path.suffix.lower() == ".npz" or read_user_bytes(path, 4) == b"PK\x03\x04"


def read_array(path: Path, port: Port, shapes: Callable[[], Sequence[Dims]]) -> Array:
    """Raw bytes take the port's type, and the one of `shapes` that has their size."""
    suffix = path.suffix.lower()
    # Read as raw bytes, the header of a renamed .npy file would pass for values.
    if read_user_bytes(path, 6) == b"\x93NUMPY" or suffix == ".npy":
        return _npy(path)
    if suffix == ".pb":
        return read_proto(path)[1]
    if suffix in _RAW:
        return _raw(path, port, shapes())
    raise ConfigError(
        f"{path} is not a .npz, .npy or .pb file, nor raw values in a .bin, .dat or .raw file. "
        "Write it with numpy.savez(path, NAME=array, ...)."
    )


def read_proto(path: Path) -> tuple[str, Array]:
    """A tensor of ONNX's test data, and its name."""
    content = read_user_bytes(path)
    try:
        tensor = onnx.load_tensor_from_string(content)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raise ValueError("its values are in another file")
        array = numpy_helper.to_array(tensor)
    except (DecodeError, KeyError, TypeError, ValueError) as error:
        raise ConfigError(f"{path} is cut off, or is not an ONNX tensor: {error}") from error
    return tensor.name, array.astype(str) if array.dtype == object else array


def numbered(folder: Path, stem: str) -> dict[int, Path]:
    """Such as input_0.pb, input_1.pb and so on, in the order of their numbers."""
    found = ((re.fullmatch(rf"{stem}_([0-9]+)\.pb", path.name), path) for path in folder.iterdir())
    return dict(sorted((int(match[1]), path) for match, path in found if match))


def _npy(path: Path) -> Array:
    try:
        with path.open("rb") as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise ConfigError(f"{path} is not a whole .npy file of a plain array ({error}).") from error


def _raw(path: Path, port: Port, shapes: Sequence[Dims]) -> Array:
    dtype = dtype_named(port.dtype)
    if dtype.kind == "U" or re.match(r"(u?int|float)[246](_|$)", port.dtype):
        raise ConfigError(f"{path}: raw files cannot hold {port.dtype}. Use .npy or .pb.")
    content = read_user_bytes(path)
    count, rest = divmod(len(content), dtype.itemsize)
    fitting = {shape for dims in shapes if not rest and (shape := _filled(dims, count)) is not None}
    if len(fitting) != 1:
        sizes = " or ".join(
            f"{written(dims)} takes {'a multiple of ' * any(isinstance(d, str) for d in dims)}"
            f"{_fixed(dims) * dtype.itemsize:,}"
            for dims in shapes
        )
        raise ConfigError(
            f"{path} has {len(content):,} bytes, but '{port.name}' as {port.dtype} at {sizes}. "
            "A raw file holds only the values, as array.astype(TYPE).tofile(path) writes them. "
            "A .npy file may have any type and shape."
        )
    return np.frombuffer(content, dtype).reshape(fitting.pop())


def _filled(dims: Dims, count: int) -> tuple[int, ...] | None:
    """The shape of `count` values, where at most one dimension is open."""
    shape = tuple(dim if isinstance(dim, int) else count // (_fixed(dims) or 1) for dim in dims)
    return shape if math.prod(shape) == count else None


def _fixed(dims: Dims) -> int:
    return math.prod(dim for dim in dims if isinstance(dim, int))
