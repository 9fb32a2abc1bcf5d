"""Decides between the finalists and the default route, from fresh timings only.

A selection among the finalists picks one candidate. A paired test on new samples then compares it
with the default, so the luck that won the selection is no part of the reported speedup.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean, geometric_mean, median, stdev

from scipy.special import stdtrit

from routetune.measure.sampling import relative_noise

# Times each named engine once, in this order. One that failed is left out of the answer.
TimeRound = Callable[[Sequence[str]], Mapping[str, float]]

LEAST_GAIN = 0.005  # unless the user sets min_gain
_FAR_BEHIND = 1.25  # such a finalist is timed only if those ahead of it fail
_SELECTION_ROUNDS = 5
LOOKS = (6, 12, 24)  # pairs of timings after which the paired test may end
FALSE_WIN_PER_LOOK = 0.005
_WIDEST_INTERVAL = 0.1  # a wider one is worth the next look
# A machine's state changes over minutes, which no verdict sees, and unlike engines feel it unalike.
_DRIFT_OF_GAIN = 0.2
_DRIFT_OF_NOISE = 10  # the most, so that a steady device keeps a narrow interval


@dataclass(frozen=True)
class Finalist:
    changes: frozenset[tuple[str, str]]
    time_ms: float  # in the search
    seen: tuple[float, float] | None = None  # the bounds of its speedup there


@dataclass(frozen=True)
class Verdict:
    winner: str
    baseline_ms: float
    best_ms: float
    interval: tuple[float, float] = (1.0, 1.0)  # 95%, of the speedup that a repeat would show
    race_ms: dict[str, list[float]] = field(default_factory=dict)  # the selection's timings
    duel_ms: dict[str, list[float]] = field(default_factory=dict)  # and the paired test's


def least_gain(min_gain: float | None) -> float:
    """In log time."""
    return math.log1p(LEAST_GAIN if min_gain is None else min_gain)


def decide(
    default: str,
    finalists: Mapping[str, Finalist],
    time_round: TimeRound,
    min_gain: float | None = None,
    seed: int = 0,
) -> Verdict:
    """`time_round` must raise, not leave it out, where the default fails."""
    least = least_gain(min_gain)
    selection_ms: dict[str, list[float]] = {}
    paired_ms: dict[str, list[float]] = {}
    standing = dict(finalists)
    while standing:
        lead = min(finalist.time_ms for finalist in standing.values())
        close = {name: f for name, f in standing.items() if f.time_ms <= _FAR_BEHIND * lead}
        candidate = _select(close, time_round, Random(seed), selection_ms)
        pairs = paired_test(default, candidate, time_round, least) if candidate else None
        if candidate and pairs:
            paired_ms = {default: pairs.default_ms, candidate: pairs.route_ms}
            if pairs.bound(FALSE_WIN_PER_LOOK) > least:
                interval = pairs.repeat_interval(finalists[candidate].seen)
                return Verdict(candidate, *pairs.typical_ms(), interval, selection_ms, paired_ms)
        # If the candidate lost, so would those that it beat. If it crashed, they may still win.
        for name in [candidate] if candidate and not pairs else close:
            del standing[name]
    paired_ms = paired_ms or {default: [time_round([default])[default] for _ in range(3)]}
    baseline_ms = median(paired_ms[default])
    return Verdict(default, baseline_ms, baseline_ms, race_ms=selection_ms, duel_ms=paired_ms)


def _select(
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
    for done in range(1, _SELECTION_ROUNDS + 1):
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


class Pairs:
    """Pairs of timings. The fifth with the most gain and the fifth with the least are trimmed,
    since a passing load on the machine would otherwise pass for a part of the speedup."""

    def __init__(self, default_ms: list[float], route_ms: list[float]) -> None:
        self.default_ms, self.route_ms = default_ms, route_ms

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

    def repeat_interval(self, seen: tuple[float, float] | None) -> tuple[float, float]:
        """A prediction interval, since a repeat has as much error again. It reaches at least to
        what the search has `seen`, which was a repeat at another time."""
        gain = self.bound(0.5)
        noise = max(stdev(map(math.log, times)) for times in (self.default_ms, self.route_ms))
        drift = min(_DRIFT_OF_GAIN * gain, _DRIFT_OF_NOISE * noise)
        reach = math.hypot(math.sqrt(2) * (self.bound(0.975) - gain), drift)
        low, high = math.exp(gain - reach), math.exp(gain + reach)
        return (min(low, seen[1]), max(high, seen[0])) if seen else (low, high)

    def _kept(self) -> list[tuple[float, float]]:
        both = sorted(zip(self.default_ms, self.route_ms, strict=True), key=lambda p: p[0] / p[1])
        return both[len(both) // 5 : len(both) - len(both) // 5]


def paired_test(
    default: str,
    candidate: str,
    time_round: TimeRound,
    least: float,
    widest: float = _WIDEST_INTERVAL,
) -> Pairs | None:
    """None where the candidate crashed."""
    pairs = Pairs([], [])
    for pair in range(1, LOOKS[-1] + 1):
        timed = time_round([candidate, default] if pair % 2 else [default, candidate])
        if candidate not in timed:
            return None
        pairs.default_ms.append(timed[default])
        pairs.route_ms.append(timed[candidate])
        if pair in LOOKS:
            narrow = pairs.bound(0.975) - pairs.bound(0.025) <= widest
            if (narrow and pairs.bound(FALSE_WIN_PER_LOOK) > least) or pairs.bound(0.75) <= least:
                break
    return pairs
