"""The errors that a sensitivity analysis compares."""

from collections.abc import Mapping, Sequence

import numpy as np

from routetune.measure.comparison import Expected, compare_all
from routetune.measure.settings import POOLED, Accuracy
from routetune.measure.tolerance import distance
from routetune.model.padding import visible
from routetune.model.tensors import Array, Tensors

LARGEST_ERROR = 1e6  # stands for an error that is not finite


class Meter:
    """Measures errors so that independent ones roughly add up. There is an output per sample."""

    def __init__(
        self, accuracy: Accuracy, samples: Sequence[Tensors], padded: Mapping[str, Sequence[str]]
    ) -> None:
        self._accuracy, self._samples, self._padded = accuracy, samples, padded

    def at_outputs(self, found: Sequence[Tensors], exact: Sequence[Tensors]) -> float:
        """The error by the engine's own accuracy check. KL divergence stands in for `top1`, since
        few predictions change on a few samples."""
        expected = [
            Expected(outputs, visible=visible(self._padded, inputs, outputs))
            for inputs, outputs in zip(self._samples, exact, strict=True)
        ]
        record = compare_all(list(zip(found, expected, strict=True)), self._accuracy)
        if record["fault"]:
            return LARGEST_ERROR
        pooled = self._accuracy.metric in POOLED
        errors = (
            losses["kl"] if pooled and "kl" in losses else distance(record, name) ** 2
            for name, losses in record["losses"].items()
        )
        return float(min(max(errors, default=0.0), LARGEST_ERROR))

    def within(self, found: Sequence[Tensors], exact: Sequence[Tensors]) -> float:
        """The squared relative error of the worst tensor, midway between the mean and the worst
        sample. It is cheap, since it is taken for every operator in every kind."""
        errors = []
        for inputs, ours, theirs in zip(self._samples, found, exact, strict=True):
            # Between layers, a tensor that starts as the mask does has the same padding.
            masks = [[mask, "1"] for mask, _ in self._padded.values()]
            shown = visible(dict.fromkeys(theirs, masks[0]) if masks else {}, inputs, theirs)
            each = (_squared(ours[name], array, shown.get(name)) for name, array in theirs.items())
            errors.append(max(each, default=0.0))
        return (sum(errors) / len(errors) + max(errors)) / 2


def _squared(actual: Array, exact: Array, shown: Array | None) -> float:
    if exact.dtype.kind == "U" or actual.shape != exact.shape:
        return float(not np.array_equal(actual, exact))
    counted = np.isfinite(theirs := exact.astype(np.float64)) & (True if shown is None else shown)
    with np.errstate(all="ignore"):
        ours, theirs = actual[counted], theirs[counted]
        error = np.sum((ours - theirs) ** 2) / (np.sum(theirs**2) or 1)
    return float(error) if error < LARGEST_ERROR else LARGEST_ERROR
