"""Makes samples at the declared shapes out of the user's own."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle, islice

import numpy as np

from routetune.model.shapes import Shape
from routetune.model.tensors import Array, Tensors


def resized(samples: Sequence[Tensors], shapes: Mapping[str, Shape], most: int) -> list[Tensors]:
    """Up to `most`. Each is made of samples from all over the list, and no two share one."""
    needed = max(_needed(samples[0][name], shape) for name, shape in shapes.items())
    count = min(most, math.ceil(len(samples) / needed))
    return [_one(samples[first::count], shapes) for first in range(count)]


def _one(samples: Sequence[Tensors], shapes: Mapping[str, Shape]) -> Tensors:
    made = {name: _joined([one[name] for one in samples], shape) for name, shape in shapes.items()}
    cuts = [
        (old, new)
        for name, shape in shapes.items()
        for old, new in zip(samples[0][name].shape, shape, strict=True)
        if new < old
    ]
    for name, array in made.items():
        if array.ndim < 2 and array.dtype.kind in "iu" and array.size:
            # These may be the lengths of sequences, which must not outgrow what was cut.
            limits = [new for old, new in cuts if array.max() <= old and new not in array.shape]
            made[name] = np.asarray(array.clip(max=min(limits))) if limits else array
    return made


def _needed(array: Array, shape: Shape) -> int:
    axis = _growing(array, shape)
    return 1 if axis is None else math.ceil(shape[axis] / max(array.shape[axis], 1))


def _growing(array: Array, shape: Shape) -> int | None:
    return next((axis for axis, size in enumerate(array.shape) if size < shape[axis]), None)


def _joined(arrays: Sequence[Array], shape: Shape) -> Array:
    """The first axis that is too short, usually the batch, takes one sample after another."""
    axis = _growing(arrays[0], shape)
    if axis is None:
        return _wrapped(arrays[0], shape)
    pieces = [
        _wrapped(array, [*shape[:axis], array.shape[axis], *shape[axis + 1 :]])
        for array in islice(cycle(arrays), _needed(arrays[0], shape))
    ]
    return _wrapped(np.concatenate(pieces, axis), shape)


def _wrapped(array: Array, shape: Shape) -> Array:
    """Cut, or repeated from its start, along each axis."""
    if not array.size:
        return np.zeros(shape, array.dtype)
    for axis, size in enumerate(shape):
        if size != array.shape[axis]:
            array = np.take(array, np.arange(size), axis, mode="wrap")
    return array
