"""Timings of one engine at several shapes, as one weighted timing."""

import math
from collections.abc import Sequence
from statistics import median
from typing import cast

from routetune.measure.records import MixedShape, ShapeSpeedup, TimingRecord, statistic

_STATISTICS = ("median_ms", "mean_ms", "p90_ms", "p99_ms")


def blend(timings: Sequence[TimingRecord], mix: Sequence[MixedShape]) -> TimingRecord:
    weights = [shape["weight"] for shape in mix]

    def mean(rows: Sequence[TimingRecord]) -> TimingRecord:
        ends = zip(*(row["median_interval_ms"] for row in rows), strict=True)
        means = {k: _weighted([statistic(row, k) for row in rows], weights) for k in _STATISTICS}
        interval = [_weighted(end, weights) for end in ends]
        return cast(TimingRecord, means | {"median_interval_ms": interval})

    heaviest = timings[weights.index(max(weights))]
    blended = heaviest | mean(timings)
    blended.pop("default", None)
    blended["throttled_samples"] = sum(timing["throttled_samples"] for timing in timings)
    for key in ("cores_lost", "other_processes"):
        if found := [timing[key] for timing in timings if key in timing]:
            blended |= cast(TimingRecord, {key: max(found)})
    if all("default" in timing for timing in timings):
        blended["default"] = heaviest["default"] | mean([timing["default"] for timing in timings])
    if all(timing.get("noise") is not None for timing in timings):
        pairs = zip(weights, timings, strict=True)
        errors = (w * t["median_ms"] * (t["noise"] or 0) for w, t in pairs)
        blended["noise"] = math.hypot(*errors) / blended["median_ms"]
    kept = (*_STATISTICS, "default", "noise")
    shapes = [
        {"shape": shape["label"], "weight": shape["weight"]}
        | {key: value for key, value in timing.items() if key in kept}
        for shape, timing in zip(mix, timings, strict=True)
    ]
    return blended | {"shapes": cast(list[TimingRecord], shapes)}


def slowed(timing: TimingRecord, key: str, limit: float) -> str | None:
    """Why a trial is ruled out, if it is slower than the default at a shape beyond all doubt."""
    for shape in timing.get("shapes", ()):
        if "default" in shape:
            excess = statistic(shape, key) / statistic(shape["default"], key) - 1
            if excess > limit + 2 * (shape.get("noise") or limit):
                return f"it slows {shape['shape']} by {excess:.0%}, over limits.slowdown"
    return None


def by_shape(
    default: Sequence[TimingRecord], route: Sequence[TimingRecord], key: str
) -> list[ShapeSpeedup]:
    """Each shape's figures from two engines' timings, of which the last were taken in pairs."""
    pairs = list(zip(reversed(default), reversed(route), strict=False))
    rows = []
    for at, shape in enumerate(default[-1].get("shapes", ())):
        times = [[statistic(one["shapes"][at], key) for one in pair] for pair in pairs]
        baseline_ms = median(theirs for theirs, _ in times)
        speedup = median(theirs / ours for theirs, ours in times)
        figures = {"baseline_ms": baseline_ms, "best_ms": baseline_ms / speedup, "speedup": speedup}
        rows.append({"shape": shape["shape"], "weight": shape["weight"]} | figures)
    return cast(list[ShapeSpeedup], rows)


def _weighted(values: Sequence[float], weights: Sequence[float]) -> float:
    return sum(value * weight for value, weight in zip(values, weights, strict=True))
