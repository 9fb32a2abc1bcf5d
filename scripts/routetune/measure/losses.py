"""The metrics: trtexec's five, a relative distance, and `top1` and `kl` for predictions."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from routetune.measure.settings import Accuracy

Array = NDArray[Any]
METRICS = ("l0", "l1", "l2", "lInf", "cos", "relative")
LARGEST = 1e150  # stands for infinity, which JSON lacks, and can still be squared
_LEAST_PROBABILITY = 1e-12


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


def class_axis(shape: tuple[int, ...]) -> int:
    """The last, but in an image whichever of it and axis 1 is less like the sides."""
    if len(shape) < 4:
        return len(shape) - 1
    first, last = (abs(math.log(one / other)) for one, other in (shape[1:3], shape[-2:]))
    return 1 if last < first else len(shape) - 1


def by_class(array: Array) -> Array:
    """A row for each prediction."""
    axis = class_axis(array.shape)
    return np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])


def as_two_classes(scores: Array, are_shares: bool) -> Array:
    """A column of single scores, which are a probability or a logit each."""
    return np.hstack([1 - scores if are_shares else np.zeros_like(scores), scores])


def changes(ours: Array, theirs: Array, counted: Array) -> Array:
    """For each row, whether our largest element is not one of the reference's largest."""
    ours, theirs = (np.where(counted, rows, -np.inf) for rows in (ours, theirs))
    chosen = np.take_along_axis(theirs, ours.argmax(axis=1)[:, None], axis=1)[:, 0]
    return np.asarray(chosen < theirs.max(axis=1), float)


def divergences(ours: Array, theirs: Array, counted: Array) -> Array:
    """For each row, KL(reference || ours) in nats. Rows that are no probabilities are logits."""
    if are_probabilities(theirs[counted.any(axis=1)]):
        ours, theirs = (np.log(np.maximum(rows, _LEAST_PROBABILITY)) for rows in (ours, theirs))
    ours, theirs = (_log_softmax(np.where(counted, rows, -LARGEST)) for rows in (ours, theirs))
    return np.asarray(np.maximum(dot(np.exp(theirs), theirs - ours), 0))


def binary_divergences(ours: Array, theirs: Array, counted: Array) -> Array:
    """For rows of probabilities that are each a choice of their own, as after a sigmoid."""
    one, other = (as_two_classes(rows.reshape(-1, 1), are_shares=True) for rows in (ours, theirs))
    each = divergences(one, other, counted.reshape(-1, 1).repeat(2, axis=1))
    return np.asarray(each.reshape(theirs.shape).sum(axis=1))


def _log_softmax(rows: Array) -> Array:
    rows = rows - rows.max(axis=1, keepdims=True)
    return np.asarray(rows - np.log(np.exp(rows).sum(axis=1, keepdims=True)))
