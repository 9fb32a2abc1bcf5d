"""What a number of samples says about inputs that were not among them."""

import math
from statistics import NormalDist

CONFIDENCE = 0.95
_RARE = 0.01  # the share of new inputs that may be expected to break a limit


def margin_for(samples: int) -> float:
    """The standard deviations above the samples' mean loss that a new input rarely exceeds."""
    return _student(1 - _RARE, samples - 1) * math.sqrt(1 + 1 / samples) if samples > 1 else 0.0


def share_bound(failures: float, count: int, tries: int = 1) -> float:
    """Clopper and Pearson's upper bound, for the one of `tries` engines that passed."""
    risk = (1 - CONFIDENCE) / tries
    if failures >= count:
        return 1.0
    if not failures:
        return float(1 - risk ** (1 / count))
    from scipy.special import betaincinv  # slow to import, and most jobs never need it

    return float(betaincinv(failures + 1, count - failures, 1 - risk))


def errors_for(samples: int, tries: int = 1) -> float:
    """The standard errors between a mean and its one-sided bound."""
    return _student(1 - (1 - CONFIDENCE) / tries, max(samples - 1, 1))


def surely_over(total: float, rows: int, limit: float, are_counts: bool) -> bool:
    """Whether some rows' losses add up to more than a mean at the limit would give by chance."""
    expected = limit * rows
    if are_counts:  # Poisson's spread, and one more unless even a single one would be rare
        return total > expected + 3 * math.sqrt(expected) + (expected > _RARE)
    return total > expected + 5 * limit * math.sqrt(rows)  # divergences have a long tail


def _student(quantile: float, freedom: int) -> float:
    """Fisher's expansion, which spares each trial the import of scipy.

    With fewer than four samples it is well below the true quantile, which nothing would pass.
    """
    z = NormalDist().inv_cdf(quantile)
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
