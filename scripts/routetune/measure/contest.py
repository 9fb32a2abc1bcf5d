"""Compares the winners of several back ends, from fresh timings that they take in turns."""

from collections.abc import Sequence
from dataclasses import dataclass

from routetune.measure.verdict import FALSE_WIN_PER_LOOK, LOOKS, Pairs, TimeRound, least_gain


@dataclass(frozen=True)
class Placing:
    time_ms: float
    speedup: float  # over the baseline
    interval: tuple[float, float]


def compete(
    baseline: str, entrants: Sequence[str], time_round: TimeRound, min_gain: float | None
) -> tuple[str, dict[str, Placing]]:
    """The first entrant wins unless a later one is faster beyond noise."""
    least = least_gain(min_gain)
    times: dict[str, list[float]] = {name: [] for name in (baseline, *entrants)}

    def pairs(theirs: str, ours: str) -> Pairs:
        return Pairs(times[theirs], times[ours])

    for done in range(1, LOOKS[-1] + 1):
        for name, ms in time_round(list(times)[:: 1 if done % 2 else -1]).items():
            times[name].append(ms)
        if done in LOOKS:
            winner, undecided = entrants[0], False
            for other in entrants[1:]:
                if pairs(winner, other).bound(FALSE_WIN_PER_LOOK) > least:
                    winner = other
                else:
                    undecided |= pairs(winner, other).bound(0.75) > least
            if not undecided:
                break
    placings = {}
    for name in entrants:
        theirs, ours = (both := pairs(baseline, name)).typical_ms()
        interval = (1.0, 1.0) if name == baseline else both.repeat_interval(None)
        placings[name] = Placing(ours, theirs / ours, interval)
    return winner, placings
