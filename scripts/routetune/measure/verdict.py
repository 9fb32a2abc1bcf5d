"""Decides between the finalists and the default route, from fresh timings only.

A race picks one challenger. A duel, on new samples, then tests it against the default, so the
luck that won the race is no part of the reported speedup.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean, geometric_mean, median, stdev

from scipy.special import stdtrit

from routetune.measure.summary import relative_noise

# Times each named engine once, in this order. One that failed is left out of the answer.
TimeRound = Callable[[Sequence[str]], Mapping[str, float]]

LEAST_GAIN = 0.005  # unless the user sets min_gain
_FAR_BEHIND = 1.25  # such a finalist is timed only if those ahead of it fail
_RACE_ROUNDS = 5
_LOOKS = (6, 12, 24)  # pairs of timings after which the duel may end
_FALSE_WIN_PER_LOOK = 0.005
_WIDEST_INTERVAL = 0.1  # a wider one is worth the next look


@dataclass(frozen=True)
class Finalist:
    changes: frozenset[tuple[str, str]]
    time_ms: float  # in the search


@dataclass(frozen=True)
class Verdict:
    winner: str
    baseline_ms: float
    best_ms: float
    interval: tuple[float, float] = (1.0, 1.0)  # 95%, of the speedup
    race_ms: dict[str, list[float]] = field(default_factory=dict)
    duel_ms: dict[str, list[float]] = field(default_factory=dict)


def decide(
    default: str,
    finalists: Mapping[str, Finalist],
    time_round: TimeRound,
    min_gain: float | None = None,
    seed: int = 0,
) -> Verdict:
    """`time_round` must raise, not leave it out, where the default fails."""
    least = math.log1p(LEAST_GAIN if min_gain is None else min_gain)
    race: dict[str, list[float]] = {}
    duel_ms: dict[str, list[float]] = {}
    standing = dict(finalists)
    while standing:
        lead = min(finalist.time_ms for finalist in standing.values())
        heat = {name: f for name, f in standing.items() if f.time_ms <= _FAR_BEHIND * lead}
        challenger = _race(heat, time_round, Random(seed), race)
        duel = _duel(default, challenger, time_round, least) if challenger else None
        if challenger and duel:
            duel_ms = {default: duel.default_ms, challenger: duel.route_ms}
            if duel.bound(_FALSE_WIN_PER_LOOK) > least:
                interval = math.exp(duel.bound(0.025)), math.exp(duel.bound(0.975))
                return Verdict(challenger, *duel.typical_ms(), interval, race, duel_ms)
        # Those that the challenger beat fall with it, unless it fell by crashing.
        for name in [challenger] if challenger and not duel else heat:
            del standing[name]
    duel_ms = duel_ms or {default: [time_round([default])[default] for _ in range(3)]}
    baseline_ms = median(duel_ms[default])
    return Verdict(default, baseline_ms, baseline_ms, race_ms=race, duel_ms=duel_ms)


def _race(
    finalists: Mapping[str, Finalist],
    time_round: TimeRound,
    random: Random,
    times: dict[str, list[float]],
) -> str | None:
    """The fastest finalist, or one that is as fast with only some of its changes."""
    alive = list(finalists)
    if len(alive) == 1:
        return alive[0]
    times |= {name: [] for name in alive}
    error = 0.0
    for done in range(1, _RACE_ROUNDS + 1):
        timed = time_round(random.sample(alive, len(alive)))
        alive = [name for name in alive if name in timed]
        for name in alive:
            times[name].append(timed[name])
        if done >= 3 and alive:
            error = fmean(relative_noise(times[name]) or 0 for name in alive) * math.sqrt(2 / done)
            alive = _within(alive, times, max(3 * error, LEAST_GAIN))
        if len(alive) < 2:
            return next(iter(alive), None)
    fastest = finalists[min(alive, key=lambda name: median(times[name]))]
    as_fast = _within(alive, times, max(2 * error, LEAST_GAIN))
    simpler = [name for name in as_fast if finalists[name].changes <= fastest.changes]
    return min(simpler, key=lambda name: (len(finalists[name].changes), median(times[name])))


def _within(names: list[str], times: Mapping[str, list[float]], margin: float) -> list[str]:
    lead = min(median(times[name]) for name in names)
    return [name for name in names if math.log(median(times[name]) / lead) <= margin]


class _Duel:
    """Pairs of timings. The fifth with the most gain and the fifth with the least are trimmed,
    since a passing load on the machine would otherwise pass for a part of the speedup."""

    def __init__(self) -> None:
        self.default_ms: list[float] = []
        self.route_ms: list[float] = []

    def typical_ms(self) -> tuple[float, float]:
        """Geometric means, so that their ratio is the speedup that is tested."""
        default_ms, route_ms = zip(*self._kept(), strict=True)
        return geometric_mean(default_ms), geometric_mean(route_ms)

    def bound(self, quantile: float) -> float:
        """A confidence bound on the logarithm of the speedup: Tukey and McLaughlin's trimmed t."""
        gains = [math.log(theirs / ours) for theirs, ours in self._kept()]
        count = len(self.route_ms)
        winsorized = gains + [gains[0], gains[-1]] * (count // 5)
        error = stdev(winsorized) * math.sqrt((count - 1) / (len(gains) * (len(gains) - 1)))
        return fmean(gains) + float(stdtrit(len(gains) - 1, quantile)) * error

    def _kept(self) -> list[tuple[float, float]]:
        pairs = sorted(zip(self.default_ms, self.route_ms, strict=True), key=lambda p: p[0] / p[1])
        return pairs[len(pairs) // 5 : len(pairs) - len(pairs) // 5]


def _duel(default: str, challenger: str, time_round: TimeRound, least: float) -> _Duel | None:
    """None where the challenger crashed."""
    duel = _Duel()
    for pair in range(1, _LOOKS[-1] + 1):
        timed = time_round([challenger, default] if pair % 2 else [default, challenger])
        if challenger not in timed:
            return None
        duel.default_ms.append(timed[default])
        duel.route_ms.append(timed[challenger])
        if pair in _LOOKS:
            narrow = duel.bound(0.975) - duel.bound(0.025) <= _WIDEST_INTERVAL
            if (narrow and duel.bound(_FALSE_WIN_PER_LOOK) > least) or duel.bound(0.75) <= least:
                break
    return duel
