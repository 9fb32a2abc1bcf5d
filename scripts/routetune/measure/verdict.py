"""Decides between the finalists and the default route, from fresh timings only.

A race picks one challenger. A duel, on new samples, then tests it against the default, so the
luck that won the race is no part of the reported speedup.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean, stdev, variance

from scipy.special import stdtrit

# Times each named engine once, in this order. One that failed is left out of the answer.
TimeRound = Callable[[Sequence[str]], Mapping[str, float]]
Changes = frozenset[tuple[str, str]]

LEAST_GAIN = 0.005  # unless the user sets min_gain
_RACE_ROUNDS = 5
_LOOKS = (5, 10, 20)  # pairs of timings after which the duel may end
_FALSE_WIN_PER_LOOK = 0.005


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
    finalists: Mapping[str, Changes],
    time_round: TimeRound,
    min_gain: float | None = None,
    seed: int = 0,
) -> Verdict:
    """`time_round` must raise, not leave it out, where the default fails."""
    least = math.log1p(LEAST_GAIN if min_gain is None else min_gain)
    race: dict[str, list[float]] = {}
    standing = dict(finalists)
    while challenger := _race(standing, time_round, Random(seed), race):
        if duel := _duel(default, challenger, time_round, least):
            gains = _gains(duel[default], duel[challenger])
            baseline_ms = _typical(duel[default])
            if not _bound(gains, _FALSE_WIN_PER_LOOK) > least:
                return Verdict(default, baseline_ms, baseline_ms, race_ms=race, duel_ms=duel)
            interval = math.exp(_bound(gains, 0.025)), math.exp(_bound(gains, 0.975))
            best_ms = _typical(duel[challenger])
            return Verdict(challenger, baseline_ms, best_ms, interval, race, duel)
        del standing[challenger]  # it crashed, so it cannot be handed over
    alone = [time_round([default])[default] for _ in range(3)]
    return Verdict(default, _typical(alone), _typical(alone), duel_ms={default: alone})


def _race(
    finalists: Mapping[str, Changes],
    time_round: TimeRound,
    random: Random,
    times: dict[str, list[float]],
) -> str | None:
    """The fastest finalist, or one that is as fast with only some of its changes."""
    alive = list(finalists)
    times |= {name: [] for name in alive}
    error = 0.0
    for done in range(1, _RACE_ROUNDS + 1):
        if len(alive) < 2:
            break
        timed = time_round(random.sample(alive, len(alive)))
        alive = [name for name in alive if name in timed]
        for name in alive:
            times[name].append(timed[name])
        if done > 1 and alive:
            pooled = fmean(variance(map(math.log, times[name])) for name in alive)
            error = math.sqrt(2 * pooled / done)
            alive = _within(alive, times, max(3 * error, LEAST_GAIN))
    if len(alive) < 2:
        return next(iter(alive), None)
    fastest = min(alive, key=lambda name: _typical(times[name]))
    as_fast = _within(alive, times, max(2 * error, LEAST_GAIN))
    simpler = [name for name in as_fast if finalists[name] <= finalists[fastest]]
    return min(simpler, key=lambda name: (len(finalists[name]), _typical(times[name])))


def _within(names: list[str], times: Mapping[str, list[float]], margin: float) -> list[str]:
    lead = min(_typical(times[name]) for name in names)
    return [name for name in names if math.log(_typical(times[name]) / lead) <= margin]


def _duel(
    default: str, challenger: str, time_round: TimeRound, least: float
) -> dict[str, list[float]] | None:
    times: dict[str, list[float]] = {default: [], challenger: []}
    for pair in range(1, _LOOKS[-1] + 1):
        timed = time_round([challenger, default] if pair % 2 else [default, challenger])
        if challenger not in timed:
            return None
        for name, series in times.items():
            series.append(timed[name])
        if pair in _LOOKS:
            gains = _gains(times[default], times[challenger])
            if _bound(gains, _FALSE_WIN_PER_LOOK) > least or _bound(gains, 0.75) <= least:
                break
    return times


def _gains(default_ms: Sequence[float], route_ms: Sequence[float]) -> list[float]:
    return [math.log(theirs / ours) for theirs, ours in zip(default_ms, route_ms, strict=True)]


def _bound(gains: Sequence[float], quantile: float) -> float:
    """A confidence bound on the mean gain, by Student's t."""
    error = stdev(gains) / math.sqrt(len(gains))
    return fmean(gains) + float(stdtrit(len(gains) - 1, quantile)) * error


def _typical(times_ms: Sequence[float]) -> float:
    """The geometric mean, so that a ratio of two is the mean gain that the duel tests."""
    return math.exp(fmean(map(math.log, times_ms)))
