"""How much an error matters, as a figure that roughly adds up over independent errors."""

from collections.abc import Mapping, Sequence

import numpy as np

from routetune.measure.comparison import Comparison, Expected, Scales
from routetune.measure.settings import POOLED, Accuracy
from routetune.measure.tolerance import distance
from routetune.model.padding import visible
from routetune.model.tensors import Array, Tensors

RUINED = 1e6  # the harm of an error that is not finite


class Harm:
    """Each method takes tensors for each of `samples`, and the exact ones."""

    def __init__(
        self, accuracy: Accuracy, samples: Sequence[Tensors], padded: Mapping[str, Sequence[str]]
    ) -> None:
        self._accuracy, self._samples, self._padded = accuracy, samples, padded

    def at_outputs(self, found: Sequence[Tensors], exact: Sequence[Tensors]) -> float:
        """By the check that the engine will face. A few samples show few changed predictions, so
        the divergence stands in for `top1`."""
        expected = [
            Expected(outputs, visible=visible(self._padded, inputs, outputs))
            for inputs, outputs in zip(self._samples, exact, strict=True)
        ]
        comparison = Comparison(self._accuracy, Scales(lambda: expected))
        for outputs, one in zip(found, expected, strict=True):
            comparison.add(outputs, one)
        record = comparison.record()
        if record["fault"]:
            return RUINED
        pooled = self._accuracy.metric in POOLED
        harms = (
            losses["kl"] if pooled and "kl" in losses else distance(record, name) ** 2
            for name, losses in record["losses"].items()
        )
        return float(min(max(harms, default=0.0), RUINED))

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
    return float(error) if error < RUINED else RUINED
