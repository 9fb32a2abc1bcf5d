"""Rules that say when there are enough samples. They follow NVBench's."""

import math
from abc import ABC, abstractmethod
from collections import Counter, deque
from statistics import fmean, linear_regression

from routetune.measure.settings import Timing


class Rule(ABC):
    def __init__(self) -> None:
        self.count = 0

    def add(self, ms: float) -> None:
        self.count += 1

    @abstractmethod
    def satisfied(self) -> bool: ...


class Count(Rule):
    def __init__(self, samples: int) -> None:
        super().__init__()
        self._samples = samples

    def satisfied(self) -> bool:
        return self.count >= self._samples


class StdRel(Rule):
    """Enough once the relative deviation is small, or has stopped changing."""

    def __init__(self, max_noise: float = 0.005, min_seconds: float = 0.5) -> None:
        super().__init__()
        self._max_noise, self._min_ms = max_noise, 1000 * min_seconds
        self._mean = self._squares = 0.0
        self._noise: deque[float] = deque(maxlen=512)
        self._invalid = 0

    def add(self, ms: float) -> None:
        super().add(ms)
        step = ms - self._mean
        self._mean += step / self.count
        self._squares += step * (ms - self._mean)
        if self.count < 5:
            return
        if 0 < self._mean < math.inf:
            self._noise.append(math.sqrt(self._squares / (self.count - 1)) / self._mean)
            self._invalid = 0
        else:
            self._invalid += 1

    def satisfied(self) -> bool:
        if self._invalid >= 64:
            return True
        if self._invalid or not self._noise or self._mean * self.count <= self._min_ms:
            return False
        if self._noise[-1] < self._max_noise:
            return True
        if len(self._noise) <= 64 or self.count % 16:
            return False
        centre = fmean(self._noise)
        return math.sqrt(fmean((noise - centre) ** 2 for noise in self._noise)) < 0.05 * centre


class Entropy(Rule):
    """Enough once new samples stop adding information."""

    def __init__(self, max_degrees: float = 0.048, min_r2: float = 0.36) -> None:
        super().__init__()
        self._max_degrees, self._min_r2 = max_degrees, min_r2
        self._seen: Counter[float] = Counter()
        self._weighted = 0.0  # the sum of n log n over the distinct values
        self._entropies: deque[float] = deque(maxlen=299)

    def add(self, ms: float) -> None:
        super().add(ms)
        before = self._seen[ms]
        self._seen[ms] += 1
        self._weighted += _n_log_n(before + 1) - _n_log_n(before)
        self._entropies.append(math.log2(self.count) - self._weighted / self.count)

    def satisfied(self) -> bool:
        if self.count < 2 or self.count % 2:
            return False
        series = list(self._entropies)
        slope, intercept = linear_regression(range(len(series)), series)
        centre = fmean(series)
        total = sum((value - centre) ** 2 for value in series)
        left = sum((value - intercept - slope * at) ** 2 for at, value in enumerate(series))
        r2 = 1 - left / total if total > 1e-18 else 1
        return math.degrees(math.atan(slope)) <= self._max_degrees and r2 >= self._min_r2


def _n_log_n(n: int) -> float:
    return n * math.log2(n) if n else 0.0


def create_rule(timing: Timing) -> Rule:
    if timing.rule == "count":
        return Count(timing.samples)
    if timing.rule == "entropy":
        return Entropy()
    return StdRel(timing.max_noise, timing.min_seconds)
