"""Times an engine, alone or in turns with the default one. No device is known here."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, median, quantiles
from time import perf_counter, sleep
from typing import Protocol

from routetune.errors import MachineError
from routetune.measure.cores import Usage
from routetune.measure.records import CoreUse, TimingRecord
from routetune.measure.settings import Timing
from routetune.measure.stopping import create_rule

_TURNS = 4  # that each engine gets within the minimum of samples and the timeout
_MOST_SAMPLES = 2000  # unless more are asked for; a fast model would otherwise fill its record
_MOST_THROTTLED = 40  # samples in a row, which is about 20 s of pauses


class Timed(Protocol):
    def time(self, launches: int, cold: bool) -> float | None:
        """Milliseconds for all the launches, or None where the clock was throttled meanwhile."""

    def rest(self) -> None:
        """Returns once the engine has stopped using the device."""


class _Series:
    """The samples of one engine."""

    def __init__(self, engine: Timed, timing: Timing, pause: Callable[[float], None]) -> None:
        self.engine, self._timing, self._pause = engine, timing, pause
        self.samples: list[float] = []
        self.throttled = 0
        self.usage = Usage()
        self.stopped_by: str | None = None
        self._rule = create_rule(timing)
        self._seconds = 0.0
        self._launches = 0  # in a sample; none until the warm-up
        self._most = max(_MOST_SAMPLES, timing.min_samples, timing.samples)

    def wake(self) -> None:
        """Warms up on the first turn. Later, one run refills the caches that the other emptied."""
        if self._launches:
            self._run(1, cold=False)
            return
        spent_ms = last_ms = self._run(1, cold=False)
        while spent_ms < 1000 * self._timing.warmup_seconds:
            last_ms = self._run(1, cold=False)
            spent_ms += max(last_ms, 0.01)
        batch_ms = 500 * self._timing.max_seconds / self._timing.min_samples
        batch = min(1000, max(2, round(batch_ms / last_ms)))
        self._launches = batch if self._timing.mode == "batch" else 1

    def turn(self) -> list[float]:
        timing, first, start = self._timing, len(self.samples), self._seconds
        fewest, before = math.ceil(timing.min_samples / _TURNS), Usage.now()
        while True:
            stopped_before = self.stopped_by
            self._sample()
            taken = len(self.samples) - first
            spent = self._seconds - start >= min(timing.max_seconds, 1) / _TURNS
            enough = taken >= fewest and (spent or taken >= self._most / _TURNS)
            if enough or (self.stopped_by and not stopped_before):
                self.usage += Usage.now() - before
                return self.samples[first:]

    def _sample(self) -> None:
        began = perf_counter()
        total_ms = self._run(self._launches, cold=self._timing.mode == "cold")
        # A cold sample takes longer than it shows, and the timeout is about real time.
        self._seconds += max(total_ms / 1000, perf_counter() - began)
        self.samples.append(_rounded(total_ms / self._launches, 5))
        # On a nanosecond clock no two samples are equal, and entropy would never level off.
        coarse = self._timing.rule == "entropy"
        self._rule.add(_rounded(self.samples[-1], 3) if coarse else self.samples[-1])
        if self.stopped_by or len(self.samples) < self._timing.min_samples:
            return
        if self._rule.satisfied():
            self.stopped_by = self._timing.rule
        elif self._seconds >= self._timing.max_seconds:
            self.stopped_by = "timeout"
        elif len(self.samples) >= self._most:
            self.stopped_by = "most samples"

    def _run(self, launches: int, cold: bool) -> float:
        for attempt in range(_MOST_THROTTLED):
            ms = self.engine.time(launches, cold)
            if ms is not None:
                return max(ms, 1e-6)
            self.throttled += 1
            self._pause(min(0.05 * 1.5 ** max(0, attempt - 2), 0.5))
        raise MachineError("The device's clock stays throttled. Check its cooling and power limit.")

    def result(self) -> TimingRecord:
        return summarize(self.samples) | {
            "samples_ms": self.samples,
            "stopped_by": self.stopped_by,
            "throttled_samples": self.throttled,
            "cores": self.core_use(),
            "cores_lost": round(self.usage.cores_lost, 2),
        }

    def core_use(self) -> CoreUse:
        sleeps = self.usage.sleeps / (len(self.samples) * self._launches)
        return {"threads": round(self.usage.threads, 2), "sleeps": round(sleeps, 2)}


def time_alone(
    engine: Timed, timing: Timing, pause: Callable[[float], None] = sleep
) -> TimingRecord:
    series = _Series(engine, timing, pause)
    series.wake()
    while not series.stopped_by:
        series.turn()
    return series.result()


def time_beside(
    engine: Timed, default: Timed, timing: Timing, pause: Callable[[float], None] = sleep
) -> TimingRecord:
    """Takes turns in the order ABBA, so that a drift falls on both engines alike."""
    ours, theirs = _Series(engine, timing, pause), _Series(default, timing, pause)
    ratios: list[float] = []
    running: _Series | None = None
    while not ours.stopped_by:
        medians = {}
        for series in (ours, theirs) if len(ratios) % 2 else (theirs, ours):
            if series is not running:
                (ours if series is theirs else theirs).engine.rest()
                series.wake()
                running = series
            medians[series] = median(series.turn())
        ratios.append(medians[ours] / medians[theirs])
        # Even its best sample is far behind. After one turn that may still be a passing load.
        lead = 1.5 if len(ratios) == 1 else 1.1
        if not ours.stopped_by and min(ours.samples) > lead * median(theirs.samples):
            ours.stopped_by = "slower"
    noise = relative_noise(ratios)
    return ours.result() | {
        "default": summarize(theirs.samples) | {"cores": theirs.core_use()},
        "cores_lost": round(max(ours.usage.cores_lost, theirs.usage.cores_lost), 2),
        "noise": None if noise is None else noise / math.sqrt(len(ratios)),
    }


def _rounded(ms: float, digits: int) -> float:
    return float(f"{ms:.{digits}g}")


def summarize(samples_ms: Sequence[float]) -> TimingRecord:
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
