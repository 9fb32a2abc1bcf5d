"""The verdict's timings of each finalist, on one axis."""

from dataclasses import dataclass
from statistics import quantiles

from routetune.files import Json
from routetune.report.page.axis import Axis
from routetune.report.page.study import Study


@dataclass(frozen=True)
class Strip:
    route_id: str
    trial: Json | None  # an unfinished run repeats a verdict whose routes it may not have reached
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

    def strips(timings: Json) -> list[Strip]:
        timed = (Strip(key, trials.get(key), times) for key, times in timings.items() if times)
        return sorted(timed, key=lambda strip: strip.quartiles[1])

    paired, selection = strips(confirmation["duel_ms"]), strips(confirmation["race_ms"])
    return Finalists(
        paired, selection, Axis.around(ms for strip in paired + selection for ms in strip.times)
    )
