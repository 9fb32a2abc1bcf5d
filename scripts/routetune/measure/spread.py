"""How far repeated measurements lie apart, in the logarithm of time."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import variance

from scipy.special import stdtrit


@dataclass(frozen=True)
class Spread:
    deviation: float = math.inf
    freedom: int = 0  # without any, nothing is known

    @classmethod
    def within(cls, groups: Iterable[Sequence[float]]) -> "Spread":
        """Pooled over groups that each repeat one measurement."""
        repeated = [group for group in groups if len(group) > 1]
        if not (freedom := sum(len(group) - 1 for group in repeated)):
            return cls()
        squares = sum(variance(group) * (len(group) - 1) for group in repeated)
        return cls(math.sqrt(squares / freedom), freedom)

    def reach(self, risk: float) -> float:
        """What one measurement's error exceeds, in one direction, with this probability."""
        if not self.freedom:
            return math.inf
        return -float(stdtrit(self.freedom, risk)) * self.deviation

    def beyond(self, part: "Spread") -> float:
        """The deviation that is left once a known part of it is taken out."""
        return math.sqrt(max(0.0, self.deviation**2 - (part.deviation**2 if part.freedom else 0)))
