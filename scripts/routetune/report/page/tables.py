"""The sections that are tables: the finalists' timings and every trial."""

from dataclasses import dataclass
from statistics import quantiles

from routetune.report.page.axis import Axis
from routetune.report.page.study import Study, standing, time_of
from routetune.report.records import Row
from routetune.space.route import spell

_LONGEST_REASON = 400


@dataclass(frozen=True)
class Strip:
    route_id: str
    trial: Row | None  # an unfinished run repeats a verdict whose routes it may not have reached
    times: list[float]

    @property
    def quartiles(self) -> list[float]:
        return quantiles(self.times, method="inclusive") if len(self.times) > 1 else self.times * 3


@dataclass(frozen=True)
class Finalists:
    paired: list[Strip]
    selection: list[Strip]
    axis: Axis


def finalists(study: Study) -> Finalists | None:
    if not (confirmation := study.summary["confirmation"]):
        return None
    trials = {trial["route_id"]: trial for trial in study.trials}

    def strips(timings: dict[str, list[float]]) -> list[Strip]:
        timed = (Strip(key, trials.get(key), times) for key, times in timings.items() if times)
        return sorted(timed, key=lambda strip: strip.quartiles[1])

    paired, selection = strips(confirmation["duel_ms"]), strips(confirmation["race_ms"])
    axis = Axis.around(ms for strip in paired + selection for ms in strip.times)
    return Finalists(paired, selection, axis)


def listing(study: Study) -> list[list[object]]:
    """Data for the page's script: a cell for each heading, then the trial's role and reason."""
    default_ms = time_of(study.default)
    return [
        [
            trial["index"],
            trial["round"],
            standing(trial),
            _short(trial["time_ms"]),
            _short(trial["time_ms"] and default_ms / trial["time_ms"]),
            _short(trial["loss"]),
            _short(trial["build_s"]),
            _short(trial["engine_bytes"] and trial["engine_bytes"] / 1e6),
            spell(trial["changes"]),
            study.role(trial),
            _reason(trial),
        ]
        for trial in study.trials
    ]


def _reason(trial: Row) -> str:
    if len(reason := trial["reason"]) <= _LONGEST_REASON:
        return reason
    return f"{reason[:_LONGEST_REASON]}… The rest is in routes/{trial['index']}.json."


def _short(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.6g}")
