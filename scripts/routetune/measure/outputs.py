"""Measures one output of one sample against its reference."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from routetune.measure import losses
from routetune.measure.losses import METRICS, Array, finite
from routetune.measure.records import Finding
from routetune.measure.regions import Regions, as_rows, row_axes, worst_row, worst_value
from routetune.measure.scales import Scale, masked
from routetune.measure.settings import Accuracy


@dataclass
class Measurement:
    """A figure that is left out is 0."""

    losses: dict[str, float]  # each metric, over the whole output
    worst: dict[str, Finding] = field(default_factory=dict)
    rows: int = 0  # the predictions in it, which `sums` add up over
    doubtful: bool = False  # whether it may well hold something else than the scores of classes
    distribution: bool = False
    sums: dict[str, float] = field(default_factory=dict)


def is_discrete(dtype: str) -> bool:
    return "float" not in dtype and "complex" not in dtype


def fault_in(actual: Array, reference: Array, visible: Array | None) -> str | None:
    """What is wrong whatever the threshold: the shape, a text, or a NaN or Inf."""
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


def tier(reference: Array, visible: Array | None, huge: bool) -> tuple[Array, Array]:
    """The masked entries or the others, as `Scale` takes them: 0 and not counted elsewhere."""
    values, counted = _shown(reference, visible)
    found = masked(values)
    counted = counted & ((False if found is None else found) == huge)
    return np.where(counted, values, 0), counted


def measure(
    actual: Array,
    reference: Array,
    visible: Array | None,
    accuracy: Accuracy,
    scale: Callable[[bool], Scale],
    floor: float,
) -> Measurement:
    """The two have passed `fault_in`. `visible` broadcasts to them, if only some entries count.

    `scale` gives that of either `tier`, and `floor` is the distance that rounding explains.
    """
    found = Measurement(dict.fromkeys(METRICS, 0.0))
    if reference.dtype.kind == "U" or not reference.size:
        return found
    actual, reference = np.atleast_1d(actual, reference)
    shown = np.broadcast_to(True if visible is None else visible, reference.shape)
    discrete, axis = is_discrete(actual.dtype.name), losses.class_axis(reference.shape)
    found.rows = int(np.count_nonzero(shown if discrete else shown.any(axis=axis)))
    found.doubtful = reference.shape[axis] == 1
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
        if counted.any():
            are_shares = scale(False).are_shares and theirs.max() <= 1
            _predictions(found, ours, theirs, counted, are_shares)
        apart: dict[str, Finding] = {}
        if (huge := masked(theirs)) is not None:
            masks = np.where(huge, ours, 0), np.where(huge, theirs, 0)
            found.doubtful |= bool(masks[1].max() > 0)  # as boxes are, beside their scores
            apart = Regions(*masks, huge, scale(True), floor).findings()
            ours, theirs = np.where(huge, 0, ours), np.where(huge, 0, theirs)
            counted = counted & ~huge
            sums = losses.row_sums(as_rows(ours), as_rows(theirs), as_rows(counted), accuracy)
        found.worst |= _by_row(sums, row_axes(theirs), floor * scale(False).usual)
        regions = Regions(ours, theirs, counted, scale(False), floor)
        found.worst |= regions.findings()
        found.doubtful |= regions.has_unlike_channels
        found.distribution = regions.is_distribution
        found.worst |= {key: max(one, found.worst.get(key, one)) for key, one in apart.items()}
    return found


def _by_row(sums: dict[str, Array], axes: tuple[int, ...], rounding: float) -> dict[str, Finding]:
    each = losses.metrics(sums)
    beyond_rounding = each["l2"] > rounding**2
    # A row of zeros has no direction, and a single value has none worth the name.
    each["cos"] *= (sums["theirs"] > 0) & (sums["count"] > 1)
    return {n: worst_row(each[n] * beyond_rounding, axes) for n in ("l0", "l1", "l2", "cos")}


def _shown(reference: Array, visible: Array | None) -> tuple[Array, Array]:
    values = np.atleast_1d(reference).astype(np.float64)
    counted = np.isfinite(values) if visible is None else np.isfinite(values) & visible
    return np.where(counted, values, 0), counted


def _agreement(
    found: Measurement, differs: Array, counted: Array, ours: Array, theirs: Array
) -> None:
    """Also the share that differ in the worst item of the batch, less what noise explains."""
    items = len(differs) if differs.ndim > 1 else 1
    wrong, count = (part.reshape(items, -1).sum(axis=1) for part in (differs, counted))
    shares = np.maximum(wrong - 3 * np.sqrt(wrong), 0) / np.maximum(count, 1)
    first = differs.reshape(items, -1) & (np.arange(items) == shares.argmax())[:, None]
    found.sums["top1"] = float(wrong.sum())
    found.worst = {
        "top1": (found.sums["top1"], worst_value(differs, ours, theirs)[1]),
        "item": (finite(shares.max()), worst_value(first, ours, theirs)[1]),
    }


def _predictions(
    found: Measurement, ours: Array, theirs: Array, counted: Array, are_shares: bool
) -> None:
    axis = losses.class_axis(theirs.shape)
    axes = theirs.shape[:axis] + theirs.shape[axis + 1 :]
    ours, theirs, counted = map(losses.by_class, (ours, theirs, counted))
    divergences = losses.divergences
    if theirs.shape[1] == 1:
        ours, theirs = (losses.as_two_classes(one, are_shares) for one in (ours, theirs))
        counted = counted.repeat(2, axis=1)
    elif are_shares and not losses.are_probabilities(theirs[counted.any(axis=1)]):
        divergences = losses.binary_divergences
    for name, metric in (("top1", losses.changes), ("kl", divergences)):
        each = metric(ours, theirs, counted)
        found.sums[name], found.worst[name] = finite(each.sum()), worst_row(each, axes)
