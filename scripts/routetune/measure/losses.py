"""How far outputs are from their references: trtexec's five metrics, and a relative distance."""

import statistics
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from routetune.files import Json
from routetune.measure.settings import Accuracy

Array = NDArray[Any]
_LARGEST = float(np.finfo(np.float64).max)


def compare(
    pairs: Iterable[tuple[Mapping[str, Array], Mapping[str, Array]]],
    accuracy: Accuracy,
    spread: bool = False,
) -> Json:
    """Each output's worst losses over (outputs, references) pairs, and any fault beyond measure.

    All metrics are kept, so that another algorithm or threshold needs no new trial.
    """
    seen: dict[str, list[dict[str, float]]] = {}

    def each(statistic: Callable[[list[float]], object]) -> Json:
        return {
            name: {metric: statistic([row[metric] for row in rows]) for metric in rows[0]}
            for name, rows in seen.items()
        }

    for number, (outputs, references) in enumerate(pairs):
        for name, reference in references.items():
            if name in accuracy.ignore:
                continue
            if fault := _fault(outputs.get(name), reference):
                return {"losses": each(max), "fault": f"output '{name}' {fault} on sample {number}"}
            seen.setdefault(name, []).append(losses(outputs[name], reference, accuracy))
    return {"losses": each(max), "fault": None} | ({"spread": each(_spread)} if spread else {})


def _spread(values: list[float]) -> list[float]:
    """The mean and the standard deviation."""
    return [statistics.mean(values), statistics.stdev(values) if len(values) > 1 else 0.0]


def identical(one: Mapping[str, Array], other: Mapping[str, Array]) -> bool:
    """Bit for bit."""
    return all(
        array.shape == other[name].shape and array.tobytes() == other[name].tobytes()
        for name, array in one.items()
    )


def _fault(actual: Array | None, reference: Array) -> str | None:
    if actual is None:
        return "is missing"
    if actual.shape != reference.shape:
        return f"has shape {actual.shape} where the reference has {reference.shape}"
    if reference.dtype.kind == "U":
        return None if np.array_equal(actual, reference) else "has other text than the reference"
    ours, theirs = actual.astype(np.float64), reference.astype(np.float64)
    finite = np.isfinite(theirs)
    if not np.isfinite(ours[finite]).all():
        return "has NaN or Inf where the reference is finite"
    if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return "differs where the reference is NaN or Inf"
    return None


def losses(actual: Array, reference: Array, accuracy: Accuracy) -> dict[str, float]:
    """The metrics over the elements whose reference is finite. Lower is better."""
    if reference.dtype.kind == "U" or np.array_equal(actual, reference):
        return dict.fromkeys(("l0", "l1", "l2", "lInf", "cos", "relative"), 0.0)
    finite = np.isfinite(reference.astype(np.float64))
    ours, theirs = actual.astype(np.float64)[finite], reference.astype(np.float64)[finite]
    count = max(theirs.size, 1)
    with np.errstate(all="ignore"):
        error = np.abs(ours - theirs)
        # Not numpy's dot or norm: BLAS threads would go on spinning while the engine is timed.
        squares, our_norm, their_norm = (
            np.sum(error**2),
            np.sqrt(np.sum(ours**2)),
            np.sqrt(np.sum(theirs**2)),
        )
        alike = np.sum(ours * theirs) / (our_norm * their_norm) if our_norm and their_norm else 0
        metrics = {
            "l0": np.sum(error > accuracy.atol + accuracy.rtol * np.abs(theirs)) / count,
            "l1": np.sum(error) / count,
            "l2": squares / count,
            "lInf": np.max(error, initial=0),
            "cos": max(1 - alike, 0) if squares else 0,
            "relative": np.sqrt(squares) / their_norm if their_norm else np.sqrt(squares / count),
        }
    return {name: float(np.nan_to_num(loss, nan=_LARGEST)) for name, loss in metrics.items()}
