"""Judges the records of `comparison`. It needs no numpy, since every step of a run does so."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from routetune.measure.confidence import errors_for, margin_for, surely_over
from routetune.measure.records import AccuracyRecord, Finding
from routetune.measure.settings import POOLED, SCORE

# The relative distance that rounding and a different order of sums can explain, by type.
_FLOORS = {"float64": 1e-9, "float32": 1e-4, "float16": 5e-3, "bfloat16": 3e-2}
_CEILING_PER_FLOOR = 10
FARTHEST = 0.25  # no rounding explains a greater distance
# A threshold in the output's own units says nothing of a region that is small in those units.
_GROSS_ERROR = 0.15
# Each region's limit, in multiples of a row's. Noise alone makes the worst of many channels or
# values stand out, and leaves the overall size all but unchanged.
CHANNEL_LEEWAY = 2
_REGIONS = {"row": 1, "size": 0.5, "channel": CHANNEL_LEEWAY, "value": 5}
_PEAK_PER_MEAN = 10  # the most that one error may exceed what a limit on the mean allows
TOO_FEW = "predictions to clear a lossy route"
_SHARES = ("l0", "cos", "top1")  # the cosine loss of one-hot labels is the share that differ
_ENOUGH_LABELS = 100  # for any limit


def floor_for(dtype: str) -> float:
    return _FLOORS.get(dtype, 0.1 if dtype.startswith("float") else 0.0)


def ceiling_for(floor: float) -> float:
    return min(_CEILING_PER_FLOOR * floor, FARTHEST)


def distance(record: AccuracyRecord, name: str) -> float:
    """One figure for an output: its worst region's, on the scale of a row's."""
    if "worst" not in record:  # it is trtexec's, or was stored by an earlier check
        return float(record["losses"].get(name, {}).get("relative", 0))
    if name in record["discrete"]:
        return float(record["losses"][name].get("top1", 0))
    worst = record["worst"].get(name, {})
    return max((worst[key][0] / by for key, by in _REGIONS.items() if key in worst), default=0.0)


def only_if_ruined(record: AccuracyRecord) -> AccuracyRecord:
    """For a part, where the user's threshold does not apply: only a gross error is a fault."""
    far = (name for name, by in record["losses"].items() if by["relative"] > FARTHEST)
    fault = record["fault"] or next((f"output '{name}' is far off" for name in far), None)
    check, reproducible = record["check"], record["reproducible"]
    return {"check": check, "reproducible": reproducible, "losses": {}, "fault": fault}


@dataclass(frozen=True)
class Tolerance:
    """The user's threshold or, without one, twice the default route's distance."""

    algorithm: str
    threshold: float | None
    floors: Mapping[str, float] = field(default_factory=dict)  # by output, the least limit
    ceilings: Mapping[str, float] = field(default_factory=dict)  # and the greatest
    margin: float | None = None
    labels: Sequence[str] = ()  # the outputs that depend on the weights
    samples: int = 0  # all that a winner is checked on, of which a trial sees only some

    @property
    def metric(self) -> str:
        return "relative" if self.threshold is None else self.algorithm

    def loss(self, record: AccuracyRecord) -> float | None:
        """The worst loss of any output, or None where none was measured."""
        if self.metric == SCORE:
            return record.get("score_drop")
        return max((self._loss(record, name) for name in self._judged(record)), default=None)

    def breach(
        self, record: AccuracyRecord, default: AccuracyRecord, lossy: bool = False
    ) -> str | None:
        """Why outputs are not good enough, or None where they are.

        A search pushes a `lossy` route up to the limit, so it must leave room for other inputs.
        """
        if record["fault"]:
            return str(record["fault"])
        if self.metric == SCORE:
            drop, limit = record.get("score_drop", 0), self.threshold or 0
            return f"the score drops by {drop:.3g}, over {limit:.3g}" if drop > limit else None
        found = (
            f"output '{name}' {why}"
            for name in record["losses"]
            for why in self._breaches(record, default, name, lossy)
        )
        return next(found, None)

    def _judged(self, record: AccuracyRecord) -> list[str]:
        measured = record["losses"].items()
        return [n for n, by in measured if self.metric in by or n in record.get("worst", {})]

    def _loss(self, record: AccuracyRecord, name: str) -> float:
        if name in record.get("discrete", ()):
            return distance(record, name)
        return float(record["losses"][name].get(self.metric, 0))

    def _breaches(
        self, record: AccuracyRecord, default: AccuracyRecord, name: str, lossy: bool
    ) -> Iterator[str]:
        worst, limit = record.get("worst", {}).get(name, {}), self.threshold
        if name in record.get("discrete", ()):
            if limit is None or self.metric not in _SHARES:
                limit = self._automatic(default, name)
            yield from self._of_mean(record, name, "top1", limit, lossy)
            share, where = worst.get("item", (0, ""))
            if share > limit:
                yield f"differs in more than {limit:.2%} of one item's values, as in {where}"
        elif limit is None:
            limit = self._automatic(default, name)
            if "worst" not in record and (far := distance(record, name)) > limit:
                yield f"has a relative loss of {far:.3g}, over {limit:.3g}"
            yield from _of_regions(worst, limit)
        else:
            if self.metric in POOLED:
                yield from self._of_mean(record, name, self.metric, limit, lossy)
            else:
                yield from self._of_metric(record, name, limit, lossy)
            sine = math.sqrt(limit * (2 - limit)) if self.metric == "cos" else _GROSS_ERROR
            # Among several outputs, nothing says which one is the prediction.
            several = len(record["losses"]) - len(record.get("discrete", ())) > 1
            if self.metric not in POOLED or several or name in record.get("doubtful", ()):
                regions = _of_regions(worst, max(sine, self.floors.get(name, 0)))
                yield from (f"{why}, which is what the threshold allows there" for why in regions)

    def _automatic(self, default: AccuracyRecord, name: str) -> float:
        floor = self.floors.get(name, 0)
        ceiling = self.ceilings.get(name, ceiling_for(floor))
        return max(floor, min(2 * distance(default, name), ceiling))

    def _of_metric(
        self, record: AccuracyRecord, name: str, limit: float, lossy: bool
    ) -> Iterator[str]:
        metric, worst = self.metric, record.get("worst", {}).get(name, {})
        loss, (in_row, where) = self._loss(record, name), worst.get(metric, (0, ""))
        if loss > limit:
            most = where or worst.get("lInf", (0, ""))[1]
            most = f", and most in {most}" if most else ""
            yield f"has a {metric} loss of {loss:.3g}, over {limit:.3g}{most}"
        if in_row > limit:
            yield f"has a {metric} loss of {in_row:.3g} in {where}, over {limit:.3g}"
        peak, where = worst.get("lInf", (0, ""))
        allowed = _PEAK_PER_MEAN * {"l1": limit, "l2": math.sqrt(limit)}.get(metric, math.inf)
        # A distribution's errors are all in its few large values, however accurate it is.
        excused = (
            name in record.get("distribution", ()) and worst.get("value", (0,))[0] <= _GROSS_ERROR
        )
        if peak > allowed and not excused:
            yield f"is off by {peak:.3g} in {where}, where this {metric} limit allows {allowed:.3g}"
        mean, deviation = record.get("spread", {}).get(name, {}).get(metric, (0, 0))
        samples = max(record.get("samples", 0), self.samples)
        margin = margin_for(samples) if self.margin is None else self.margin
        if lossy and (reach := mean + margin * deviation) > limit:
            yield (
                f"has a {metric} loss of {max(loss, in_row):.3g}, and other inputs may reach "
                f"{reach:.3g}, over {limit:.3g}"
            )

    def _of_mean(
        self, record: AccuracyRecord, name: str, metric: str, limit: float, lossy: bool
    ) -> Iterator[str]:
        """On a few samples only a clear excess is refused. On all, a likely one is too."""
        if metric not in record.get("means", {}).get(name, {}):
            return
        mean, error, rows = record["means"][name][metric]
        where, samples = record["worst"][name].get(metric, (0, ""))[1], record["samples"]
        partial, counts = samples < self.samples, metric == "top1"

        def has(loss: float) -> str:
            if name in record["discrete"]:
                return f"differs in {loss:.2%} of its values, against a limit of {limit:.2%}"
            return f"has a {metric} loss of {loss:.3g}, against a limit of {limit:.3g}"

        if surely_over(mean * rows, rows, limit, counts) if partial else mean > limit:
            yield f"{has(mean)}, as in {where}"
        for label, (total, made) in record["made"][name].get(metric, {}).items():
            if surely_over(total, made, limit, counts):
                yield f"{has(total / made)}, on {label}"
        if not lossy or self.margin == 0:
            return
        if not partial and (reach := mean + errors_for(samples) * error) > limit:
            yield f"{has(mean)}, and on other inputs it may be {reach:.3g}"
        # Unlike a loss, a label that agrees gives no sign of being about to flip. With no change
        # among n, the share that change is below 3/n at 95% confidence.
        needed = min(math.ceil(3 / max(limit, 1e-9)), _ENOUGH_LABELS)
        count = round(rows * max(self.samples / samples, 1))
        if counts and name in self.labels and count < needed:
            yield f"needs {needed} {TOO_FEW}, and the samples give {count}"


def _of_regions(worst: Mapping[str, Finding], limit: float) -> Iterator[str]:
    """The one that is farthest over comes first, since it shows best where the fault is."""
    regions = [(*worst[region], times) for region, times in _REGIONS.items() if region in worst]
    for size, where, times in sorted(regions, key=lambda found: -found[0] / found[2]):
        if size > times * limit:
            yield f"has a relative error of {size:.3g} in {where}, over {times * limit:.3g}"
