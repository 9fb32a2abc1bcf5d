"""Measures one output of one sample against its reference."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from routetune.measure import losses
from routetune.measure.losses import METRICS, Array, finite
from routetune.measure.regions import Finding, Regions, as_rows, row_axes, worst_row, worst_value
from routetune.measure.scales import Scale, masked
from routetune.measure.settings import Accuracy


@dataclass
class Measurement:
    """A figure that is left out is 0."""

    losses: dict[str, float]  # each metric, over the whole output
    worst: dict[str, Finding] = field(default_factory=dict)
    rows: int = 0  # the predictions in it, which `sums` add up over
    sums: dict[str, float] = field(default_factory=dict)


def is_discrete(dtype: str) -> bool:
    return "float" not in dtype and "complex" not in dtype


def fault_in(actual: Array, reference: Array, visible: Array | None) -> str | None:
    """What no threshold excuses."""
    if actual.shape != reference.shape:
        return f"has shape {actual.shape} where the reference has {reference.shape}"
    if reference.dtype.kind == "U":
        return None if np.array_equal(actual, reference) else "has other text than the reference"
    with np.errstate(invalid="ignore"):
        known = np.isfinite(reference)
        wrong = np.where(known, ~np.isfinite(actual), (actual != reference) & (actual == actual))
        wrong |= np.isinf(reference) & np.isnan(actual)
    if not (wrong := wrong if visible is None else wrong & visible).any():
        return None
    where = worst_value(wrong, actual.astype(np.float64), reference.astype(np.float64))[1]
    if known.flat[np.argmax(wrong)]:
        return f"has NaN or Inf where the reference is finite, at {where},"
    return f"differs where the reference is NaN or Inf, at {where},"


def countable(reference: Array, visible: Array | None) -> tuple[Array, Array]:
    """The reference as `Scale` takes it: without what is hidden, masked or not finite."""
    values, counted = _shown(reference, visible)
    if (huge := masked(values)) is not None:
        values, counted = np.where(huge, 0, values), counted & ~huge
    return values, counted


def measure(
    actual: Array,
    reference: Array,
    visible: Array | None,
    accuracy: Accuracy,
    scale: Callable[[], Scale],
    rounding: float,
) -> Measurement:
    """The two have passed `fault_in`. `visible` broadcasts to them, if only some entries count."""
    found = Measurement(dict.fromkeys(METRICS, 0.0))
    if reference.dtype.kind == "U" or not reference.size:
        return found
    actual, reference = np.atleast_1d(actual, reference)
    discrete, width = is_discrete(actual.dtype.name), reference.shape[-1]
    shown = reference.size if visible is None else np.broadcast_to(visible, reference.shape).sum()
    found.rows = int(shown if discrete else shown // width if width > 1 else 0)
    if np.array_equal(actual, reference):
        return found
    with np.errstate(all="ignore"):
        theirs, counted = _shown(reference, visible)
        ours = np.where(counted, actual.astype(np.float64), 0)
        sums = losses.row_sums(as_rows(ours), as_rows(theirs), as_rows(counted), accuracy)
        whole = losses.metrics({name: each.sum() for name, each in sums.items()})
        found.worst["lInf"] = worst_value(np.abs(ours - theirs), ours, theirs)
        found.losses = {name: finite(loss) for name, loss in whole.items()}
        found.losses["lInf"] = found.worst["lInf"][0]
        if discrete:
            _agreement(found, (actual != reference) & counted, counted, ours, theirs)
            return found
        if found.rows:
            _predictions(found, ours, theirs, counted)
        if (huge := masked(theirs)) is not None:
            errors = np.where(huge, np.abs(ours / theirs - 1), 0)
            found.worst["masked"] = worst_value(errors, ours, theirs)
            ours, theirs = np.where(huge, 0, ours), np.where(huge, 0, theirs)
            counted = counted & ~huge
            sums = losses.row_sums(as_rows(ours), as_rows(theirs), as_rows(counted), accuracy)
        by_row = losses.metrics(sums)
        # A row of zeros has no direction, and a single value has none worth the name.
        by_row["cos"] *= (sums["theirs"] > 0) & (sums["count"] > 1)
        for name in ("l0", "l1", "l2", "cos"):
            found.worst[name] = worst_row(by_row[name], row_axes(theirs))
        found.worst |= Regions(ours, theirs, counted, scale(), rounding).findings()
    return found


def _shown(reference: Array, visible: Array | None) -> tuple[Array, Array]:
    values = np.atleast_1d(reference).astype(np.float64)
    counted = np.isfinite(values) if visible is None else np.isfinite(values) & visible
    return np.where(counted, values, 0), counted


def _agreement(
    found: Measurement, differs: Array, counted: Array, ours: Array, theirs: Array
) -> None:
    """The share of values that differ, in the worst item of the batch."""
    items = len(differs) if differs.ndim > 1 and differs[0].size > 1 else 1
    wrong, count = (part.reshape(items, -1).sum(axis=1) for part in (differs, counted))
    shares = wrong / np.maximum(count, 1)
    first = differs.reshape(items, -1) & (np.arange(items) == shares.argmax())[:, None]
    found.worst = {"agreement": (finite(shares.max()), worst_value(first, ours, theirs)[1])}
    found.sums["top1"] = float(wrong.sum())


def _predictions(found: Measurement, ours: Array, theirs: Array, counted: Array) -> None:
    rows = [part.reshape(-1, theirs.shape[-1]) for part in (ours, theirs, counted)]
    if not counted.any():
        return
    for name, metric in (("top1", losses.changed_predictions), ("kl", losses.divergences)):
        each = metric(*rows)
        found.sums[name] = finite(each.sum())
        found.worst[name] = worst_row(each.astype(np.float64), theirs.shape[:-1])
