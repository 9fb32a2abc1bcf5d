"""The metrics: trtexec's five, and a relative distance."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from routetune.measure.settings import Accuracy

Array = NDArray[Any]
METRICS = ("l0", "l1", "l2", "lInf", "cos", "relative")
LARGEST = 1e150  # stands for infinity, which JSON lacks, and can still be squared


def identical(one: Mapping[str, Array], other: Mapping[str, Array]) -> bool:
    """Bit for bit."""
    return all(
        array.shape == other[name].shape and array.tobytes() == other[name].tobytes()
        for name, array in one.items()
    )


def row_sums(ours: Array, theirs: Array, counted: Array, accuracy: Accuracy) -> dict[str, Array]:
    """All that the metrics need of each row of two matrices, which are 0 where not `counted`."""
    error = np.abs(ours - theirs)
    return {
        "count": counted.sum(axis=1),
        "beyond": (error > accuracy.atol + accuracy.rtol * np.abs(theirs)).sum(axis=1),
        "error": error.sum(axis=1),
        "squares": dot(error, error),
        "ours": dot(ours, ours),
        "theirs": dot(theirs, theirs),
        "both": dot(ours, theirs),
    }


def metrics(sums: Mapping[str, Array]) -> dict[str, Array]:
    """Of each row or, given the sums over all rows, of the whole. `lInf` is no sum."""
    count, norms = np.maximum(sums["count"], 1), np.sqrt(sums["ours"]) * np.sqrt(sums["theirs"])
    alike = np.where(norms > 0, sums["both"] / norms, 0)
    return {
        "l0": sums["beyond"] / count,
        "l1": sums["error"] / count,
        "l2": sums["squares"] / count,
        "cos": np.where(sums["squares"] > 0, np.maximum(1 - alike, 0), 0),
        "relative": np.sqrt(sums["squares"] / np.where(sums["theirs"] > 0, sums["theirs"], count)),
    }


def are_probabilities(rows: Array) -> bool:
    """Whether each row is a distribution, to the rounding of a 16-bit type."""
    return rows.shape[1] > 1 and bool((abs(rows.sum(axis=1) - 1) < 0.02).all() and rows.min() >= 0)


def dot(one: Array, other: Array) -> Array:
    """By row. Not numpy's dot, whose BLAS threads would go on spinning while an engine is timed."""
    return np.asarray(np.einsum("ij,ij->i", one, other))


def finite(number: Any) -> float:
    return float(min(np.nan_to_num(number, nan=LARGEST), LARGEST))
