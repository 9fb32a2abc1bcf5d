"""`top1` and `kl`, which compare what an output predicts and not its values."""

import math

import numpy as np

from routetune.measure.losses import LARGEST, Array, are_probabilities, dot

_LEAST_PROBABILITY = 1e-12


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
