"""The first values of a kernel's arrays, as files of bare bytes."""

import hashlib
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from routetune.errors import ConfigError, MachineError
from routetune.files import replacing
from routetune.model.tensors import Array, dtype_named

Bytes = NDArray[np.uint8]
# Follows each array on the device, where it takes and shows the writes that miss the end.
MARGIN = 1 << 16


def read_array(file: str, type_: str) -> Array:
    try:
        with Path(file).expanduser().open("rb") as stream:
            array: Array = np.lib.format.read_array(stream, allow_pickle=False)
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from error
    except (ValueError, EOFError) as error:
        raise ConfigError(
            f"{file} is not a whole .npy file of numbers ({error}). Write it with numpy.save."
        ) from error
    dtype = dtype_named(type_)
    if array.dtype.kind == "V" and type_ == "bfloat16" and array.itemsize == dtype.itemsize:
        array = array.view(dtype)  # numpy saves it as bare bytes
    if array.dtype.name != type_ or not array.size:
        raise ConfigError(
            f"{file} holds {array.size} values of {array.dtype.name}, "
            f"but its argument needs some of {type_}."
        )
    return np.ascontiguousarray(array, dtype)


def fitted(number: float, type_: str, place: str) -> Array:
    """A number in a type. Only floats may be rounded on the way."""
    try:
        with np.errstate(all="ignore"):
            typed = np.array(number, dtype_named(type_))
        fits = np.isfinite(typed) if "float" in type_ else typed.item() == number
    except (OverflowError, ValueError, TypeError):
        fits = False
    if not fits:
        raise ConfigError(f"{place}: {number} does not fit the type {type_}.")
    return typed


def random_array(name: str, shape: list[int], type_: str, span: list[float] | None) -> Array:
    """The same in every run. Wide integers may be indices, so they are 0 or 1 without a span."""
    random, dtype = _generator(name), dtype_named(type_)
    if "float" in type_:
        low, high = span or (-1, 1)
        return random.uniform(low, high, shape).astype(dtype)
    low, high = span or (0, np.iinfo(dtype).max if dtype.itemsize == 1 else 1)
    return random.integers(int(low), int(high), shape, dtype, endpoint=True)


def store(folder: Path, name: str, array: Array) -> str:
    """Writes an array and its margin, and gives the array's digest."""
    content = array.reshape(-1).view(np.uint8)
    with replacing(folder / f"{name}.bin") as temporary, temporary.open("wb") as stream:
        stream.write(content.data)
        stream.write(_generator(f"margin of {name}").bytes(MARGIN))
    return hashlib.sha256(content.data).hexdigest()


def mapped(folder: Path, name: str) -> Bytes:
    """Read-only, so that a kernel on the CPU cannot damage it with a stray write."""
    path = folder / f"{name}.bin"
    try:
        return np.asarray(np.memmap(path, np.uint8, mode="r"))
    except (OSError, ValueError) as error:
        raise MachineError(f"{path} is missing or damaged. Run again.") from error


def same(first: Bytes, second: Bytes) -> bool:
    if first.size == second.size and first.size % 8 == 0:  # several times faster than by bytes
        return bool(np.array_equal(first.view(np.uint64), second.view(np.uint64)))
    return bool(np.array_equal(first, second))


def _generator(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))
