"""Timings of one engine at several shapes, as one weighted timing."""

import math
from collections.abc import Sequence
from statistics import median

from routetune.files import Json

_STATISTICS = ("median_ms", "mean_ms", "p90_ms", "p99_ms")


def blend(timings: Sequence[Json], mix: Sequence[Json]) -> Json:
    """`mix` has each shape's label and its weight, and the weights add up to 1."""
    weights = [shape["weight"] for shape in mix]

    def mean(rows: Sequence[Json]) -> Json:
        ends = zip(*(row["median_interval_ms"] for row in rows), strict=True)
        means = {key: _weighted([row[key] for row in rows], weights) for key in _STATISTICS}
        return means | {"median_interval_ms": [_weighted(end, weights) for end in ends]}

    heaviest = dict(timings[weights.index(max(weights))])
    heaviest.pop("default", None)
    blended = heaviest | mean(timings)
    blended["throttled_samples"] = sum(timing["throttled_samples"] for timing in timings)
    if all("default" in timing for timing in timings):
        blended["default"] = mean([timing["default"] for timing in timings])
    if all(timing.get("noise") is not None for timing in timings):
        errors = (w * t["median_ms"] * t["noise"] for w, t in zip(weights, timings, strict=True))
        blended["noise"] = math.hypot(*errors) / blended["median_ms"]
    kept = (*_STATISTICS, "default", "noise")
    return blended | {
        "shapes": [
            {"shape": shape["label"], "weight": shape["weight"]}
            | {key: timing[key] for key in kept if key in timing}
            for shape, timing in zip(mix, timings, strict=True)
        ]
    }


def slowed(timing: Json, key: str, limit: float) -> str | None:
    """Why a trial is ruled out, if it is slower than the default at a shape beyond all doubt."""
    for shape in timing.get("shapes", ()):
        if "default" in shape:
            excess = shape[key] / shape["default"][key] - 1
            if excess > limit + 2 * (shape.get("noise") or limit):
                return f"it slows {shape['shape']} by {excess:.0%}, over limits.slowdown"
    return None


def by_shape(default: Sequence[Json], route: Sequence[Json], key: str) -> list[Json]:
    """Each shape's figures from two engines' timings, of which the last were taken in pairs."""
    pairs = list(zip(reversed(default), reversed(route), strict=False))
    rows = []
    for at, shape in enumerate(default[-1].get("shapes", ())):
        times = [(theirs["shapes"][at][key], ours["shapes"][at][key]) for theirs, ours in pairs]
        baseline_ms = median(theirs for theirs, _ in times)
        speedup = median(theirs / ours for theirs, ours in times)
        figures = {"baseline_ms": baseline_ms, "best_ms": baseline_ms / speedup, "speedup": speedup}
        rows.append({"shape": shape["shape"], "weight": shape["weight"]} | figures)
    return rows


def _weighted(values: Sequence[float], weights: Sequence[float]) -> float:
    return sum(value * weight for value, weight in zip(values, weights, strict=True))
