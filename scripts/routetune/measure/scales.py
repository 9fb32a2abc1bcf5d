"""How large an output's values usually are, which is what an error in one is set against."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from routetune.measure.losses import Array

_LEAST_MASK = 32  # a masked logit must be at least this far down to have no probability
_MASK_GAP = 2  # octaves with no value in them, between masked entries and the others

_MOST_FEATURES = 4096
UNLIKE = 30  # times smaller than usual, at which a channel is plainly in other units
_SPIKY = 0.4  # the squared mean magnitude over the mean square. It is 0.64 for a normal variable.


def masked(reference: Array) -> Array | None:
    """The entries, such as logits at -1e9, that stand so far out that they would hide the rest."""
    sizes = np.abs(reference)
    if sizes.max(initial=0) < _LEAST_MASK:
        return None
    octaves = np.frexp(sizes[sizes > 0])[1]
    lowest = int(octaves.min())
    taken = np.flatnonzero(np.bincount(octaves - lowest)) + lowest
    floors = np.ldexp(0.5, taken[1:][np.diff(taken) > _MASK_GAP])
    floors = floors[floors >= _LEAST_MASK]
    return sizes >= floors[0] if floors.size else None


@dataclass(frozen=True)
class Moments:
    """Sums over each slice of a tensor, such as each row or each channel."""

    count: Array
    nonzero: Array
    total: Array
    magnitudes: Array
    squares: Array

    @classmethod
    def of(cls, values: Array, counted: Array, axis: int) -> "Moments":
        """For each place along an axis. The values are 0 where they are not counted."""
        others = tuple(other for other in range(values.ndim) if other != axis)
        parts = (counted, values != 0, values, np.abs(values), values**2)
        return cls(*(part.sum(axis=others) for part in parts))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(*(mine + getattr(other, name) for name, mine in vars(self).items()))

    @property
    def size(self) -> Array:
        return np.asarray(np.sqrt(self.squares / np.maximum(self.nonzero, 1)))

    def sizes(self, usual: float, rounding: float, odds: float, deviations: float) -> Array:
        """The size that each slice's errors are divided by.

        That is at least the `usual` size, or a slice that happens to be near zero would need more
        correct digits than the rest. A slice keeps a smaller size only if the odds against such an
        accident exceed `odds`. Where values share an offset, their spread sets the size instead.
        """
        size = self.size
        # One that a ReLU or a sigmoid seldom lets through is small, but has its neighbours' errors.
        spiky = self.magnitudes**2 < _SPIKY * self.count * self.squares
        small = size * odds ** (1 / self.nonzero) * np.where(spiky, UNLIKE, 1) < usual
        size = np.where(small, size, np.maximum(size, usual))
        spread = np.sqrt((self.squares - self.total**2 / self.count) / (self.count - 1))
        widest = deviations * spread * odds ** (1 / (self.count - 1))
        offset = (spread > rounding) & (widest < np.abs(self.total / self.count))
        return np.asarray(np.where(offset, deviations * spread, size))


class Scale:
    """One output's size and its channels' moments, over some samples' references."""

    def __init__(self, references: Iterable[tuple[Array, Array]]) -> None:
        """Each reference comes with which of its entries count, and is 0 at the others."""
        self._channels: dict[tuple[int, int], Moments] = {}
        squares = nonzero = 0.0
        self.are_shares = True  # whether all are from 0 to 1
        for values, counted in references:
            squares, nonzero = squares + np.sum(values**2), nonzero + np.count_nonzero(values)
            self.are_shares &= bool(values.min(initial=0) >= 0 and values.max(initial=0) <= 1)
            for axis in channel_axes(values.shape):
                key, found = (axis, values.shape[axis]), Moments.of(values, counted, axis)
                known = self._channels.get(key)
                self._channels[key] = known + found if known else found
        self.usual = float(np.sqrt(squares / nonzero)) if squares else 1.0

    def channels(self, axis: int, length: int) -> Moments | None:
        return self._channels.get((axis, length))


def channel_axes(shape: tuple[int, ...]) -> list[int]:
    """Channels come last, or right after the batch. A long flat array has none."""
    if len(shape) == 1:
        return [0] if shape[0] <= _MOST_FEATURES else []
    return [1, len(shape) - 1] if len(shape) > 2 else [1]
