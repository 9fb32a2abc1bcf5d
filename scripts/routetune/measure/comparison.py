"""Gathers the measurements of many samples into the record that a trial keeps."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from routetune.measure.losses import METRICS, Array
from routetune.measure.outputs import Measurement, fault_in, is_discrete, measure, tier
from routetune.measure.records import AccuracyRecord, Finding, Mean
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


class Comparison:
    """`usual` gives the references that set each output's scale, which is worked out on demand."""

    def __init__(
        self,
        accuracy: Accuracy,
        usual: Callable[[], Iterable[Expected]],
        floors: Floors | None = None,
    ) -> None:
        self._accuracy, self._floors = accuracy, floors or {}
        self._scale = cache(partial(_scale, usual))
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
            found = measure(*pair, visible, self._accuracy, partial(self._scale, name), floor)
            self._seen[name].append((brief, found))
            if is_discrete(actual.dtype.name):
                self._discrete.add(name)

    def record(self) -> AccuracyRecord:
        seen, discrete = self._seen, self._discrete
        own = {name: [f for one, f in seen[name] if not one.made] for name in seen}
        held = {n: [f for one, f in seen[n] if one.held_out and not one.made] for n in seen}
        means = {name: _means(own[name], name in discrete) for name in seen}
        return {
            "losses": {
                name: {metric: max(f.losses[metric] for _, f in seen[name]) for metric in METRICS}
                | {metric: mean[0] for metric, mean in means[name].items()}
                for name in seen
            },
            "worst": {name: _worst(seen[name]) for name in seen},
            "spread": {name: _spread(own[name]) for name in seen},
            "means": means,
            "held_out_means": {name: _means(held[name], name in discrete) for name in seen},
            "made": {name: _made(seen[name]) for name in seen},
            "doubtful": [name for name in seen if any(f.doubtful for _, f in seen[name])],
            "distribution": [name for name in seen if any(f.distribution for _, f in seen[name])],
            "samples": self._samples,
            "held_out": self._held_out,
            "discrete": sorted(discrete),
            "fault": self.fault,
            **CHECK,
        }


def compare(
    pairs: Iterable[tuple[Outputs, Outputs]], accuracy: Accuracy, floors: Floors | None = None
) -> AccuracyRecord:
    """The record of (outputs, references) pairs that are all at hand."""
    listed = [(ours, Expected(theirs, f"sample {at}")) for at, (ours, theirs) in enumerate(pairs)]
    return compare_all(listed, accuracy, floors)


def compare_all(
    listed: Sequence[tuple[Outputs, Expected]], accuracy: Accuracy, floors: Floors | None = None
) -> AccuracyRecord:
    comparison = Comparison(accuracy, lambda: (one for _, one in listed), floors)
    for outputs, expected in listed:
        comparison.add(outputs, expected)
    return comparison.record()


def _scale(references: Callable[[], Iterable[Expected]], name: str, huge: bool) -> Scale:
    having = (one for one in references() if name in one.outputs)
    return Scale(tier(e.shaped(name, e.outputs[name]), e.visible.get(name), huge) for e in having)


def _worst(seen: Sequence[tuple[Expected, Measurement]]) -> dict[str, Finding]:
    worst: dict[str, Finding] = {}
    for expected, found in seen:
        for figure, (size, where) in found.worst.items():
            if size > worst.get(figure, (0,))[0]:
                worst[figure] = size, f"{where} on {expected.label}"
    return worst


def _made(seen: Sequence[tuple[Expected, Measurement]]) -> dict[str, dict[str, tuple[float, int]]]:
    sums: dict[str, dict[str, tuple[float, int]]] = {}
    for expected, found in seen:
        for metric in POOLED if expected.made else ():
            total, rows = sums.setdefault(metric, {}).get(expected.label, (0, 0))
            sums[metric][expected.label] = total + found.sums.get(metric, 0), rows + found.rows
    return sums


def _spread(own: Sequence[Measurement]) -> dict[str, tuple[float, float]]:
    """A sample counts with its worst row, since a limit holds for each."""
    spread = {}
    for metric in METRICS if len(own) > 1 else ():
        each = [max(one.losses[metric], one.worst.get(metric, (0.0,))[0]) for one in own]
        if any(each):
            spread[metric] = statistics.fmean(each), statistics.stdev(each)
    return spread


def _means(own: Sequence[Measurement], discrete: bool) -> dict[str, Mean]:
    """The rows of one sample go wrong together, so the error is a ratio estimator's."""
    rows, means = np.array([one.rows for one in own]), {}
    for metric in (POOLED[:1] if discrete else POOLED) if rows.any() else ():
        sums = np.array([one.sums.get(metric, 0.0) for one in own])
        mean = sums.sum() / rows.sum()
        variance = np.sum((sums - mean * rows) ** 2) * len(own) / max(len(own) - 1, 1)
        means[metric] = float(mean), math.sqrt(variance) / int(rows.sum()), int(rows.sum())
    return means
