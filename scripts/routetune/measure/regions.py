"""Finds where one output is most wrong: its worst row, channel and value, and its overall size.

A norm over a whole tensor is ruled by its largest and most numerous values. Each figure here is an
error relative to the size of that region's own values, so none can hide behind another.
"""

from functools import cached_property, reduce

import numpy as np

from routetune.measure.losses import Array, are_probabilities, dot, finite
from routetune.measure.records import Finding
from routetune.measure.scales import UNLIKE, Moments, Scale, channel_axes
from routetune.measure.tolerance import CHANNEL_LEEWAY

# Rows are tested anew in every sample, and channels once, so a row has more tries at a false alarm.
_ROW_ODDS, _ODDS_PER_CHANNEL = 1e5, 1e3
_ROW_DEVIATIONS, _CHANNEL_DEVIATIONS = 2, 3
_FEWEST_FOR_SIZE = 16  # among fewer values, noise cannot be told from a common factor
_ROUNDING_PER_FLOOR = 0.02
_SMALL_PROBABILITY = 0.1  # errors in smaller ones are set against this


def as_rows(array: Array) -> Array:
    """The vectors along the last axis or, for images and other tensors of rank 4, the batch's."""
    return array.reshape(len(array), -1) if array.ndim > 3 else array.reshape(-1, array.shape[-1])


def worst_row(figures: Array, axes: tuple[int, ...]) -> Finding:
    """`axes` are the sizes of those that number the rows."""
    at = int(np.argmax(figures))
    return finite(figures[at]), f"row {place(at, axes)}" if axes else "its one row"


def row_axes(array: Array) -> tuple[int, ...]:
    return array.shape[:1] if array.ndim > 3 else array.shape[:-1]


def place(at: int, shape: tuple[int, ...]) -> str:
    return str([int(index) for index in np.unravel_index(at, shape)])


def worst_value(figures: Array, ours: Array, theirs: Array) -> Finding:
    at = int(np.argmax(figures))
    found = f"{ours.flat[at]:.6g} for {theirs.flat[at]:.6g}"
    return finite(figures.flat[at]), f"element {place(at, theirs.shape)} ({found})"


class Regions:
    """Both tensors are 0 where they are not `counted`. `floor` is as `outputs.measure` has it."""

    def __init__(
        self, ours: Array, theirs: Array, counted: Array, scale: Scale, floor: float
    ) -> None:
        self._ours, self._theirs, self._counted, self._scale = ours, theirs, counted, scale
        # A channel that cancels to zero holds nothing but the rounding of larger values.
        self._rounding = _ROUNDING_PER_FLOOR * floor * scale.usual
        self._error = np.maximum(np.abs(ours - theirs) - self._rounding, 0)

    def findings(self) -> dict[str, Finding]:
        if not self._error.any():
            return {}
        found = {"row": self._row(), "value": self._value()}
        if self._channel_sizes:
            found["channel"] = max(map(self._channel, self._channel_sizes))
        if np.count_nonzero(self._theirs) >= _FEWEST_FOR_SIZE:
            ratio = np.sqrt(np.sum(self._ours**2) / np.sum(self._theirs**2))
            found["size"] = finite(abs(ratio - 1)), f"its size ({ratio:.4g} times the reference's)"
        return found

    @property
    def has_unlike_channels(self) -> bool:
        return any((one * UNLIKE < self._scale.usual).any() for one in self._channel_sizes.values())

    def _row(self) -> Finding:
        error = as_rows(self._error)
        errors = np.sqrt(dot(error, error) / np.maximum(self._rows.count, 1))
        # A long vector has a direction and a length, and each may be off by the limit.
        plain = (self._rows.count >= _FEWEST_FOR_SIZE) & (self._row_sizes >= self._rows.size)
        sizes = self._row_sizes * np.where(plain, np.sqrt(2), 1)
        return worst_row(errors / sizes, row_axes(self._theirs))

    def _channel(self, axis: int) -> Finding:
        errors = Moments.of(self._error, self._counted, axis)
        count, sizes = np.maximum(errors.count, 1), self._channel_sizes[axis]
        figures = np.sqrt(errors.squares / count) / sizes
        # The worst of many channels of a few values each stands out by noise alone. One in other
        # units is an output in its own right, and gets none of a channel's usual leeway.
        luck = (1 + (np.sqrt(2 * np.log(len(sizes))) - 1) / np.sqrt(count)) / CHANNEL_LEEWAY
        figures *= np.where(sizes * UNLIKE < self._scale.usual, CHANNEL_LEEWAY, 1) / luck.clip(1)
        at = int(np.argmax(figures))
        return finite(figures[at]), f"channel {at} of axis {axis}"

    def _value(self) -> Finding:
        theirs = self._theirs
        sizes = [_along(one, axis, theirs.ndim) for axis, one in self._channel_sizes.items()]
        if self.is_distribution:
            least: Array | float = _SMALL_PROBABILITY
        else:
            axes = row_axes(theirs)
            loudness = np.maximum(self._rows.size / self._scale.usual, 1)
            loudness = loudness.reshape(axes + (1,) * (theirs.ndim - len(axes)))
            least = loudness * (reduce(np.minimum, sizes) if sizes else self._scale.usual)
        return worst_value(self._error / np.maximum(np.abs(theirs), least), self._ours, theirs)

    @cached_property
    def _rows(self) -> Moments:
        return Moments.of(as_rows(self._theirs), as_rows(self._counted), 0)

    @cached_property
    def _row_sizes(self) -> Array:
        return self._rows.sizes(self._scale.usual, self._rounding, _ROW_ODDS, _ROW_DEVIATIONS)

    @cached_property
    def is_distribution(self) -> bool:
        width = self._theirs.shape[-1]
        rows = self._theirs.reshape(-1, width)[self._counted.reshape(-1, width).any(axis=1)]
        return are_probabilities(rows)

    @cached_property
    def _channel_sizes(self) -> dict[int, Array]:
        """By axis. The classes of a distribution are of one scale, however unlikely some are."""
        found = {}
        for axis in () if self.is_distribution else channel_axes(self._theirs.shape):
            length, here = self._theirs.shape[axis], Moments.of(self._theirs, self._counted, axis)
            usually = self._scale.channels(axis, length) or here
            odds = _ODDS_PER_CHANNEL * length
            sizes = usually.sizes(self._scale.usual, self._rounding, odds, _CHANNEL_DEVIATIONS)
            # A sample that is louder than the usual ones has larger errors too.
            mean = usually.total / np.maximum(usually.count, 1)
            away = (here.squares - 2 * mean * here.total) / np.maximum(here.count, 1) + mean**2
            louder = np.minimum(here.size, _CHANNEL_DEVIATIONS * np.sqrt(np.maximum(away, 0)))
            found[axis] = np.maximum(sizes, louder)
        return found


def _along(sizes: Array, axis: int, rank: int) -> Array:
    return sizes.reshape([-1 if other == axis else 1 for other in range(rank)])
