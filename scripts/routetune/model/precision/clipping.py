"""Chooses the range of an int8 activation so that its mean squared error is least.

Cutting off a few large values gives all the others a finer step. An outlier that carries much of a
tensor, as in a transformer, costs too much to cut, and so stays in range.
"""

import numpy as np

from routetune.model.tensors import Array

# A float32's bits sort as its size does, so their top ones give a histogram with 64 bins an octave
# whose range need not be known beforehand.
_DROPPED_BITS = 17
_BINS = 1 << (31 - _DROPPED_BITS)
_SHARES = np.geomspace(1, 1 / 4, 49)  # of the peak


def histogram(array: Array) -> Array:
    """Those of several samples add up."""
    bits = np.abs(array, dtype=np.float32).reshape(-1).view(np.int32)
    return np.bincount(bits >> _DROPPED_BITS, minlength=_BINS)


def best_share(counts: Array, peak: float, levels: int = 127) -> float:
    """The share of the peak that the range should reach."""
    (bins,) = np.nonzero(counts)
    middles = (2 * bins + 1 << _DROPPED_BITS - 1).astype(np.int32).view(np.float32)
    sizes, limits = np.minimum(middles, peak).astype(float), peak * _SHARES[:, None]
    rounding = np.minimum((limits / levels) ** 2 / 12, sizes**2)
    errors = np.where(sizes > limits, (sizes - limits) ** 2 + rounding, rounding)
    return float(_SHARES[np.argmin(errors @ counts[bins])])
