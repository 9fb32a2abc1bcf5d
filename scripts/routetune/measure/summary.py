"""What is kept of a series of timings."""

import math
from collections.abc import Sequence
from statistics import fmean, median, quantiles

from routetune.files import Json


def summarize(samples_ms: Sequence[float]) -> Json:
    ordered = sorted(samples_ms)
    cuts = quantiles(ordered, n=100, method="inclusive") if len(ordered) > 1 else ordered * 99
    # The ranks that hold the median between them 95% of the time, whatever the distribution.
    rank = max(0, math.floor(len(ordered) / 2 - 0.98 * math.sqrt(len(ordered))) - 1)
    return {
        "median_ms": median(ordered),
        "mean_ms": fmean(ordered),
        "p90_ms": cuts[89],
        "p99_ms": cuts[98],
        "median_interval_ms": [ordered[rank], ordered[-1 - rank]],
    }


def relative_noise(repeats: Sequence[float]) -> float | None:
    """The spread of repeated times or ratios, as a fraction. One wild value does not set it."""
    if len(repeats) < 3:
        return None
    logs = sorted(map(math.log, repeats))
    gaps = [later - value for at, value in enumerate(logs) for later in logs[at + 1 :]]
    return 1.048 * median(gaps)  # the factor makes it the standard deviation of a normal
