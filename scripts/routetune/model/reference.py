"""The outputs that every route is checked against."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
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
    """Stores the searched samples' references, if any is missing, and returns their source.

    That is "user", "onnxruntime", or "default" where the default route's trial will write them.
    """
    note = read_json_if_whole(folder / "references.json")
    missing = [sample for sample in case.samples if not _whole(stored_at(folder, sample))]
    if note and not missing:
        return str(note["source"])
    for sample in missing:  # a whole one may be in another run's use
        stored_at(folder, sample).unlink(missing_ok=True)
    given = {sample: path for sample in case.samples if (path := case.given(sample))}
    others = [sample for sample in case.samples if sample not in given]
    computed = cpu.outputs(others) if others and settings.accuracy.reference == "auto" else []
    outputs = {sample: tensors.load(Path(path)) for sample, path in given.items()}
    outputs |= dict(zip(others, map(case.answered, computed), strict=False))
    keep_references(folder, outputs, settings.accuracy.ignore)
    source = "user" if given else "onnxruntime" if computed else "default"
    write_json(folder / "references.json", {"source": source})
    return source


def load_references(case: Case, folder: Path) -> Iterator[Tensors]:
    for path in (stored_at(folder, sample) for sample in case.samples):
        try:
            yield tensors.load(path)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise MachineError(f"The stored reference {path} is missing or damaged.") from error


def keep_references(folder: Path, outputs: Mapping[str, Tensors], ignore: Sequence[str]) -> None:
    """`outputs` are keyed by their samples' paths."""
    for name in (name for name in next(iter(outputs.values()), {}) if name not in ignore):
        numbers = [o[name] for o in outputs.values() if name in o and o[name].dtype.kind != "U"]
        filled = [array.astype(np.float64) for array in numbers if array.size]
        if filled and all(np.isnan(array).all() for array in filled):
            raise ConfigError(
                f"Output '{name}' is all NaN on every sample, so no route could be checked. "
                "Give `inputs:` that the model is meant for."
            )
    for sample, arrays in outputs.items():
        tensors.save(stored_at(folder, sample), arrays)


def stored_at(folder: Path, sample: str) -> Path:
    return folder / f"reference-{Path(sample).name.removeprefix('sample-')}"


def _whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False
