"""The figures are those that NVBench's rules give for the same series."""

import math
import random
from itertools import count, islice, repeat

import pytest

from routetune.measure.stopping import Count, Entropy, StdRel


def stops_at(rule, series, minimum=1):
    for ms in islice(series, 5000):
        rule.add(ms)
        if rule.count >= minimum and rule.satisfied():
            return rule.count
    return None


def test_entropy_of_constant_and_of_distinct_timings():
    assert stops_at(Entropy(), repeat(42.0), minimum=10) == 10
    assert stops_at(Entropy(), count(1.0), minimum=10) == 1874


@pytest.mark.parametrize(
    ("degrees", "r2", "enough"), [(-1, 0.3, True), (-1, 0.7, False), (-2, 0.3, False)]
)
def test_entropy_that_rises_and_falls(degrees, r2, enough):
    rule = Entropy(degrees, r2)
    for step in range(50):
        rule.add(min(step, 5))
    assert rule.satisfied() is enough


def test_stdrel_needs_five_samples_and_its_time():
    assert stops_at(StdRel(min_seconds=0), repeat(42.0)) == 5
    assert stops_at(StdRel(), repeat(42.0)) == 12


def test_stdrel_tells_low_noise_from_high():
    assert stops_at(StdRel(0.1, 0), iter([100, 100, 100, 100, 101])) == 5
    assert stops_at(StdRel(0.1, 0), iter([10, 20, 30, 40, 50])) is None


def test_stdrel_accepts_noise_that_has_settled():
    noise = random.Random(0)
    samples = stops_at(StdRel(), (noise.gauss(10, 1) for _ in count()))
    assert samples > 64 and samples % 16 == 0


@pytest.mark.parametrize("ms", [0.0, math.inf])
def test_stdrel_gives_up_after_64_invalid_estimates(ms):
    assert stops_at(StdRel(), repeat(ms)) == 68


def test_count():
    assert stops_at(Count(100), repeat(1.0)) == 100
    assert stops_at(Count(3), repeat(1.0), minimum=10) == 10
