"""Places values along a chart's axis."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_MARGIN = 0.05
_MOST_TICKS = 7
_WIDE = 5  # positive values that span this factor get a logarithmic axis


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    log: bool = False
    whole: bool = False  # whether it counts things

    @classmethod
    def around(cls, values: Iterable[float], whole: bool = False) -> "Axis":
        listed = list(values)
        low, high = min(listed), max(listed)
        if not whole and low > 0 and high >= _WIDE * low:
            room = math.exp(_MARGIN * (math.log(high) - math.log(low)))
            return cls(low / room, high * room, log=True)
        room = _MARGIN * (max(high - low, abs(high) / 50) or 1)
        return cls(low - room, high + room, whole=whole)

    def at(self, value: float) -> float:
        """In percent of its length."""
        scale = math.log if self.log else float
        start, end = scale(self.low), scale(self.high)
        return round(100 * (scale(value) - start) / (end - start), 2)

    @property
    def ticks(self) -> list[float]:
        if self.log:
            powers = range(math.floor(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            fine = self._within(step * 10.0**power for power in powers for step in (1, 2, 5))
            coarse = self._within(10.0**power for power in powers)
            if len(fine) <= _MOST_TICKS:
                return fine
            return coarse[:: -math.ceil(len(coarse) / _MOST_TICKS)][::-1]
        least = max((self.high - self.low) / (_MOST_TICKS - 1), self.whole)
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [step * times for times in steps]

    def _within(self, values: Iterable[float]) -> list[float]:
        return [value for value in values if self.low <= value <= self.high]
