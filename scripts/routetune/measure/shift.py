"""How much faster one result is than another, where the two were never timed in turns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import stdev

from routetune.measure.spread import Spread

# In log time. A verdict takes seconds, and so cannot see how a machine differs from run to run.
BETWEEN_RUNS = 0.05
_RISK = 0.025


@dataclass(frozen=True)
class Shift:
    """The logarithm of a speedup, and the reach of its 95% interval."""

    gain: float
    reach: float

    @classmethod
    def of_times(cls, before: "Timed", after: "Timed") -> "Shift":
        reach = math.hypot(before.reach, after.reach, BETWEEN_RUNS)
        return cls(math.log(before.ms / after.ms), reach)

    @classmethod
    def of_speedups(cls, before: Sequence[float], after: Sequence[float]) -> "Shift":
        """Each is a speedup over the same default engine, with the ends of its interval.

        Such an interval is for a repeat, and so has the error of two verdicts already.
        """
        reaches = (math.log(high / low) / 2 for _, low, high in (before, after))
        return cls(math.log(after[0] / before[0]), math.hypot(*reaches) / math.sqrt(2))

    @property
    def interval(self) -> list[float]:
        return [math.exp(self.gain - self.reach), math.exp(self.gain + self.reach)]


@dataclass(frozen=True)
class Timed:
    ms: float
    timings: Sequence[float]  # at least two, each of an engine that was loaded afresh
    earlier_ms: float | None  # shows how far the machine has moved within the run

    @property
    def reach(self) -> float:
        count = len(self.timings)
        deviation = stdev(map(math.log, self.timings))
        noise = Spread(deviation, count - 1).reach(_RISK) / math.sqrt(count)
        return math.hypot(noise, math.log((self.earlier_ms or self.ms) / self.ms))
