"""Gathers the measurements of many samples into the record that a trial keeps.

Every metric is kept, so that another algorithm or threshold needs no new trial. By output:

    losses   each metric over the whole output: the worst sample's, or for `top1` and `kl` the mean
    worst    each figure of `outputs.measure` that is not 0, and where it was found
    spread   over the user's own samples, the mean and the standard deviation of each metric
    means    for `top1` and `kl`, the mean over all rows, its standard error and the rows
    made     for the same, by the label of made samples, their sum and their rows
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from routetune.files import Json
from routetune.measure.losses import METRICS, Array
from routetune.measure.outputs import Measurement, fault_in, is_discrete, measure, tier
from routetune.measure.scales import Scale
from routetune.measure.settings import CHECK, POOLED, Accuracy
from routetune.measure.tolerance import floor_for

Outputs = Mapping[str, Array]
Floors = Mapping[str, float]  # by output, the relative distance that rounding explains


@dataclass(frozen=True)
class Expected:
    """One sample's references."""

    outputs: Outputs
    label: str = "sample 0"
    visible: Outputs = field(default_factory=dict)  # by output, where only some entries count
    made: bool = False  # from other samples, so that it is no evidence of how often things happen
    held_out: bool = False
    columns: Collection[str] = ()  # outputs of rank 1 with a value for each item of a batch

    def shaped(self, name: str, array: Array) -> Array:
        return array[:, None] if name in self.columns else array


class Scales:
    """The `Scale` of each output, worked out only if an engine differs there."""

    def __init__(self, references: Callable[[], Iterable[Expected]]) -> None:
        self._references, self._known = references, dict[tuple[str, bool], Scale]()

    def of(self, name: str, huge: bool) -> Scale:
        if (name, huge) not in self._known:
            self._known[name, huge] = Scale(
                tier(one.shaped(name, one.outputs[name]), one.visible.get(name), huge)
                for one in self._references()
                if name in one.outputs
            )
        return self._known[name, huge]


class Comparison:
    def __init__(self, accuracy: Accuracy, scales: Scales, floors: Floors | None = None) -> None:
        self._accuracy, self._scales, self._floors = accuracy, scales, floors or {}
        self._seen: dict[str, list[tuple[Expected, Measurement]]] = defaultdict(list)
        self._discrete: set[str] = set()
        self._samples = self._held_out = 0
        self.fault: str | None = None

    def add(self, outputs: Outputs, expected: Expected) -> None:
        self._samples += not expected.made
        self._held_out += expected.held_out and not expected.made
        brief = Expected({}, expected.label, {}, expected.made, expected.held_out)
        for name, reference in expected.outputs.items():
            if name in self._accuracy.ignore or self.fault:
                continue
            actual, visible = outputs.get(name), expected.visible.get(name)
            if actual is None or (fault := fault_in(actual, reference, visible)):
                why = "is missing" if actual is None else fault
                self.fault = f"output '{name}' {why} on {expected.label}"
                return
            floor = self._floors.get(name, floor_for(actual.dtype.name))
            floor = max(floor, floor_for(reference.dtype.name))
            pair = expected.shaped(name, actual), expected.shaped(name, reference)
            found = measure(*pair, visible, self._accuracy, partial(self._scales.of, name), floor)
            self._seen[name].append((brief, found))
            if is_discrete(actual.dtype.name):
                self._discrete.add(name)

    def record(self) -> Json:
        record: Json = {
            key: {} for key in ("losses", "worst", "spread", "means", "held_out_means", "made")
        }
        for name, seen in self._seen.items():
            own = [found for expected, found in seen if not expected.made]
            held = [found for expected, found in seen if expected.held_out and not expected.made]
            means = _means(own, name in self._discrete)
            record["losses"][name] = {m: max(f.losses[m] for _, f in seen) for m in METRICS}
            record["losses"][name] |= {metric: mean[0] for metric, mean in means.items()}
            record["worst"][name], record["spread"][name] = _worst(seen), _spread(own)
            record["means"][name], record["made"][name] = means, _made(seen)
            record["held_out_means"][name] = _means(held, name in self._discrete)
        counts = {"samples": self._samples, "held_out": self._held_out}
        for flag in ("doubtful", "distribution"):
            record[flag] = [n for n, s in self._seen.items() if any(getattr(f, flag) for _, f in s)]
        return record | counts | {"discrete": sorted(self._discrete), "fault": self.fault, **CHECK}


def compare(
    pairs: Iterable[tuple[Outputs, Outputs]], accuracy: Accuracy, floors: Floors | None = None
) -> Json:
    """The record of (outputs, references) pairs that are all at hand."""
    listed = [(ours, Expected(theirs, f"sample {at}")) for at, (ours, theirs) in enumerate(pairs)]
    return compare_all(listed, accuracy, floors)


def compare_all(
    listed: Sequence[tuple[Outputs, Expected]], accuracy: Accuracy, floors: Floors | None = None
) -> Json:
    comparison = Comparison(accuracy, Scales(lambda: (one for _, one in listed)), floors)
    for outputs, expected in listed:
        comparison.add(outputs, expected)
    return comparison.record()


def _worst(seen: Sequence[tuple[Expected, Measurement]]) -> Json:
    worst: Json = {}
    for expected, found in seen:
        for figure, (size, where) in found.worst.items():
            if size > worst.get(figure, [0])[0]:
                worst[figure] = [size, f"{where} on {expected.label}"]
    return worst


def _made(seen: Sequence[tuple[Expected, Measurement]]) -> Json:
    sums: Json = {}
    for expected, found in seen:
        for metric in POOLED if expected.made else ():
            total, rows = sums.setdefault(metric, {}).get(expected.label, (0, 0))
            sums[metric][expected.label] = [total + found.sums.get(metric, 0), rows + found.rows]
    return sums


def _spread(own: Sequence[Measurement]) -> Json:
    """A sample counts with its worst row, since a limit holds for each."""
    spread = {}
    for metric in METRICS if len(own) > 1 else ():
        each = [max(one.losses[metric], one.worst.get(metric, (0.0,))[0]) for one in own]
        if any(each):
            spread[metric] = [statistics.fmean(each), statistics.stdev(each)]
    return spread


def _means(own: Sequence[Measurement], discrete: bool) -> Json:
    """The rows of one sample go wrong together, so the error is a ratio estimator's."""
    rows, means = np.array([one.rows for one in own]), {}
    for metric in (POOLED[:1] if discrete else POOLED) if rows.any() else ():
        sums = np.array([one.sums.get(metric, 0.0) for one in own])
        mean = sums.sum() / rows.sum()
        variance = np.sum((sums - mean * rows) ** 2) * len(own) / max(len(own) - 1, 1)
        means[metric] = [float(mean), math.sqrt(variance) / int(rows.sum()), int(rows.sum())]
    return means
