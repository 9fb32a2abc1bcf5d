"""The outputs that every route is checked against."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from routetune.config import Settings
from routetune.errors import ConfigError, MachineError
from routetune.files import read_json_if_whole, write_json
from routetune.model import tensors
from routetune.model.case import Case
from routetune.model.tensors import Tensors
from routetune.model.unoptimized import Unoptimized


def write_references(case: Case, settings: Settings, folder: Path, cpu: Unoptimized) -> str:
    """Stores the references unless they are there. Says whose they are.

    That is "user", "onnxruntime", or "default" where the default route's trial will write them.
    """
    note = read_json_if_whole(folder / "references.json")
    if note and all(_whole(path) for path in _paths(case, folder)):
        return str(note["source"])
    source, outputs = "user", [tensors.load(Path(path)) for path in case.references]
    if not outputs and settings.accuracy.reference == "auto":
        source, outputs = "onnxruntime", cpu.outputs(case.samples)
    for path in _paths(case, folder):
        if path.exists() and not _whole(path):  # a whole one may be in another run's use
            path.unlink(missing_ok=True)
    if outputs:
        _save(case, folder, outputs, settings.accuracy.ignore)
    else:
        source = "default"
    write_json(folder / "references.json", {"source": source})
    return source


def load_references(
    case: Case, folder: Path, otherwise: Sequence[Tensors] | None = None, ignore: Sequence[str] = ()
) -> Iterator[Tensors]:
    paths = _paths(case, folder)
    if otherwise is not None and not all(path.exists() for path in paths):
        _save(case, folder, otherwise, ignore)
    for path in paths:
        try:
            yield tensors.load(path)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise MachineError(f"The stored reference {path} is missing or damaged.") from error


def _save(case: Case, folder: Path, outputs: Sequence[Tensors], ignore: Sequence[str]) -> None:
    for name in (name for name in outputs[0] if name not in ignore):
        numbers = [o[name] for o in outputs if name in o and o[name].dtype.kind != "U"]
        filled = [array.astype(np.float64) for array in numbers if array.size]
        if filled and all(np.isnan(array).all() for array in filled):
            raise ConfigError(
                f"Output '{name}' is all NaN on every sample, so no route could be checked. "
                "Give `inputs:` that the model is meant for."
            )
    for path, sample in zip(_paths(case, folder), outputs, strict=True):
        tensors.save(path, sample)


def _paths(case: Case, folder: Path) -> list[Path]:
    return [folder / f"reference-{number}.npz" for number in range(len(case.samples))]


def _whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False
