"""Named arrays on disk. Nothing is ever unpickled."""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from routetune.errors import ConfigError
from routetune.files import read_user_bytes, replacing

Array = NDArray[Any]
Tensors = dict[str, Array]
Infer = Callable[[Tensors], Tensors]


def dtype_named(name: str) -> np.dtype[Any]:
    """numpy's own types, and those of ml_dtypes such as bfloat16 and int4."""
    if name == "str" or hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes  # slow to import, and seldom needed

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def save(path: Path, tensors: Tensors) -> None:
    """Keeps any name and any type, which numpy's own keywords and headers cannot."""
    header = [[name, array.dtype.name] for name, array in tensors.items()]
    arrays = [a if _native(a) else a.view(f"V{a.itemsize}") for a in tensors.values()]
    with replacing(path) as temporary, temporary.open("wb") as stream:
        np.savez(stream, *arrays, header=np.array(json.dumps(header)))


def save_all(folder: Path, kind: str, group: Iterable[Tensors]) -> list[str]:
    """Gives the names of the numbered files."""
    names = []
    for number, tensors in enumerate(group):
        names.append(f"{kind}-{number}.npz")
        save(folder / names[-1], tensors)
    return names


def load(path: Path) -> Tensors:
    with np.load(path) as archive:
        tensors = {}
        for number, (name, dtype) in enumerate(json.loads(archive["header"].item())):
            array = archive[f"arr_{number}"]
            tensors[name] = array if _native(array) else array.view(dtype_named(dtype))
        return tensors


def _native(array: Array) -> bool:
    return array.dtype.kind != "V" and array.dtype.type.__module__ == "numpy"


def save_user_file(path: Path, tensors: Tensors) -> None:
    """As `numpy.savez` would, were it not for names that it takes for its own keywords."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array if _native(array) else array.view(f"V{array.itemsize}"))


def load_user_file(path: Path) -> Tensors:
    """An .npz file, as `numpy.savez(path, NAME=array, ...)` writes it."""
    read_user_bytes(path, 0)
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            return {name: np.asarray(archive[name]) for name in archive.files}
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise ConfigError(
            f"{path} is not a whole .npz file of plain arrays ({error}). "
            "Write it with numpy.savez(path, NAME=array, ...)."
        ) from error
