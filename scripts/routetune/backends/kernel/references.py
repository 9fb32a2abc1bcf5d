"""Checks a launch's outputs against those of the default one."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from routetune.backends.kernel import arrays
from routetune.errors import ConfigError, MachineError
from routetune.measure.comparison import compare
from routetune.measure.records import AccuracyRecord
from routetune.measure.settings import Accuracy
from routetune.model.tensors import Tensors


def keep_references(outputs: Tensors, written: Iterable[str], folder: Path) -> None:
    """Stores them unless they are there, since earlier trials were checked against those."""
    if not set(written) & set(outputs):
        raise ConfigError(
            "The kernel changes none of its outputs, so no size could be checked. "
            "See that the arguments are in its order, and that the right ones are outputs."
        )
    for name, array in outputs.items():
        if np.isnan(array).all():
            raise ConfigError(
                f"Output '{name}' is all NaN, so no size could be checked. "
                "Give the inputs a file or a range that the kernel is meant for."
            )
        if not is_whole(folder, name, array.nbytes):
            arrays.store(folder, name, array)


def is_whole(folder: Path, name: str, size: int) -> bool:
    try:
        return arrays.mapped(folder, name).size == size + arrays.MARGIN
    except MachineError:
        return False


def check(outputs: Tensors, folder: Path, accuracy: Accuracy) -> AccuracyRecord:
    ours: Tensors = {}
    theirs: Tensors = {}
    for name, array in outputs.items():
        if not is_whole(folder, name, array.nbytes):
            raise MachineError(f"The references in {folder} are missing or damaged. Run again.")
        content = arrays.mapped(folder, name)[: array.nbytes]
        ours[name], theirs[name] = array, content.view(array.dtype).reshape(array.shape)
        if arrays.same(array.reshape(-1).view(np.uint8), content):
            ours[name] = theirs[name] = array.reshape(-1)[:2]  # measuring would outlast the timing
    return compare([(ours, theirs)], accuracy)
