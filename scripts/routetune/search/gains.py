"""Which routes beat the baseline by more than noise."""

import math
from statistics import NormalDist, median

from routetune.search.base import History, Observation, Problem

# From this many single changes up, most are inert and their spread shows the noise...
_ENOUGH_FOR_SPREAD = 20
# ...unless it is so wide that the knobs themselves must be behind it.
_WIDEST_NOISE = 0.05
_MAD_TO_SIGMA = 1.4826


def faster(problem: Problem, history: History, false_alarms: float) -> list[Observation]:
    """The trials that beat the baseline, of which about `false_alarms` do so by luck alone."""
    space = problem.space
    baseline = next((seen for seen in history if seen.route == space.baseline), None)
    if baseline is None or baseline.time_ms is None:
        return []
    times = [(seen, seen.time_ms) for seen in history if seen.time_ms and seen is not baseline]
    if problem.min_gain is not None:
        return [seen for seen, ms in times if ms * (1 + problem.min_gain) < baseline.time_ms]

    centre, noise = baseline.time_ms, baseline.noise or 0.0
    singles = [ms for seen, ms in times if len(space.changes(seen.route)) == 1]
    if baseline.noise is None and len(singles) >= _ENOUGH_FOR_SPREAD:
        middle = median(singles)
        spread = _MAD_TO_SIGMA * median(abs(math.log(ms / middle)) for ms in singles)
        if spread <= _WIDEST_NOISE:
            noise = spread
            if abs(math.log(middle / centre)) <= 3 * spread:
                centre = middle  # many timings of the same speed are better than one
    sigmas = max(2.0, -NormalDist().inv_cdf(false_alarms / (len(times) + 2)))
    return [
        seen for seen, ms in times if math.log(centre / ms) > sigmas * max(noise, seen.noise or 0)
    ]
