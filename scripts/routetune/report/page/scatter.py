"""The two charts of every trial: time against builds, and speed against accuracy loss."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import gt, lt
from typing import NamedTuple

from routetune.report.page.axis import Axis
from routetune.report.page.study import Study, standing, time_of
from routetune.report.records import Row

_GRAIN = 1.25  # percent of an axis, within which like dots cover each other
_LOSS_RANGE = 1e6  # a loss that is this much below the largest is drawn at the edge


class Dot(NamedTuple):
    x: float
    y: float
    kind: str
    trial: Row


@dataclass(frozen=True)
class Scatter:
    x: Axis
    y: Axis
    dots: list[Dot]
    steps: list[Dot]  # the best that may win, at or before each x
    level: float  # the default route's y
    limit: float | None = None  # on x
    floor: float | None = None  # smaller values of x are drawn at this one


def progress(study: Study) -> Scatter | None:
    timed = [(count, trial) for count, trial in enumerate(study.built, 1) if trial["time_ms"]]
    if len(timed) < 2:
        return None
    dots = [_dot(study, count, time_of(trial), trial) for count, trial in timed]
    x, y = Axis.around([1, len(study.built)], whole=True), Axis.around(dot.y for dot in dots)
    return Scatter(x, y, _visible(dots, x, y), _records(dots, lt), time_of(study.default))


def tradeoff(study: Study) -> Scatter | None:
    """None where no route moved the outputs."""
    checked = [(t["loss"], t) for t in study.built if t["time_ms"] and t["loss"] is not None]
    losses = {max(loss, 0.0) for loss, _ in checked}
    if len(losses) < 2:
        return None
    limit = study.summary["accuracy"]["threshold"] or None
    marked = losses | {limit or 0.0}
    least = min(filter(None, marked)) / (10 if 0 in losses else 1)
    floor = max(least, min(max(marked) / _LOSS_RANGE, (limit or max(marked)) / 100))
    default_ms = time_of(study.default)
    dots = [_dot(study, max(loss, floor), default_ms / time_of(t), t) for loss, t in checked]
    dots.sort(key=lambda dot: (dot.x, -dot.y))
    x = Axis.around([floor, max(marked)])
    y = Axis.around([1, *(dot.y for dot in dots)])
    raised = floor if min(losses) < floor else None
    return Scatter(x, y, _visible(dots, x, y), _records(dots, gt), 1, limit, raised)


def _dot(study: Study, x: float, y: float, trial: Row) -> Dot:
    return Dot(x, y, study.role(trial) or standing(trial), trial)


def _records(dots: Iterable[Dot], better: Callable[[float, float], bool]) -> list[Dot]:
    records: list[Dot] = []
    for dot in dots:
        if dot.trial["eligible"] and (not records or better(dot.y, records[-1].y)):
            records.append(dot)
    return records


def _visible(dots: Sequence[Dot], x: Axis, y: Axis) -> list[Dot]:
    """One dot of a kind for each spot, so that a chart's size has a bound. The winner is on top."""
    spots = {(x.at(dot.x) // _GRAIN, y.at(dot.y) // (2 * _GRAIN), dot.kind): dot for dot in dots}
    return sorted(spots.values(), key=lambda dot: (dot.kind == "winner", dot.kind == "default"))
