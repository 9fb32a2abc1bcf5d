import random

import pytest

from routetune.errors import MachineError
from routetune.measure.sampling import relative_noise, summarize, time_alone, time_beside
from routetune.measure.settings import Timing


class Device:
    """It grows slower by `drift` in each second that it works."""

    def __init__(self, drift=0.0, noise=0.02):
        self.busy_ms, self.drift, self.noise, self.random = 0.0, drift, noise, random.Random(0)


class Engine:
    def __init__(self, device, ms, throttled=()):
        self.device, self.ms, self.throttled, self.calls = device, ms, throttled, []

    def time(self, launches, cold):
        device = self.device
        self.calls.append((launches, cold))
        if len(self.calls) in self.throttled:
            return None
        ms = launches * self.ms * (1 + device.drift * device.busy_ms / 1000)
        ms *= device.random.lognormvariate(0, device.noise)
        device.busy_ms += ms
        return ms

    def rest(self):
        pass


def test_a_drift_cancels_and_a_20_ms_model_takes_under_a_second_of_the_device():
    device = Device(drift=0.3, noise=0.006)
    timing = time_beside(Engine(device, 20), Engine(device, 20), Timing())
    assert timing["mean_ms"] > 22
    assert timing["mean_ms"] / timing["default"]["mean_ms"] == pytest.approx(1, abs=0.025)
    assert len(timing["samples_ms"]) >= 10
    assert device.busy_ms < 1000


@pytest.mark.parametrize(("ms", "early"), [(40, True), (25, True), (20.5, False), (10, False)])
def test_only_a_clearly_slower_route_stops_early(ms, early):
    device = Device()
    timing = time_beside(Engine(device, ms), Engine(device, 20), Timing())
    assert (timing["stopped_by"] == "slower") is early
    assert (len(timing["samples_ms"]) < 10) is early


def test_the_minimum_outranks_the_timeout():
    timing = time_alone(Engine(Device(), 1000), Timing())
    assert (len(timing["samples_ms"]), timing["stopped_by"]) == (10, "timeout")


def test_entropy_levels_off_on_a_fine_clock():
    timing = time_alone(Engine(Device(noise=0.003), 1.5), Timing.of({"rule": "entropy"}))
    assert timing["stopped_by"] == "entropy"
    assert len(timing["samples_ms"]) < 1000


def test_cold_and_batch_samples():
    cold, batch = Engine(Device(), 1), Engine(Device(), 1)
    samples = time_alone(cold, Timing(mode="cold"))["samples_ms"]
    assert cold.calls.count((1, True)) == len(samples)
    assert time_alone(batch, Timing(mode="batch"))["median_ms"] == pytest.approx(1, rel=0.05)
    assert batch.calls[-1][0] > 5


def test_throttled_samples_are_dropped_counted_and_waited_out():
    pauses, engine = [], Engine(Device(), 20, throttled=range(8, 13))
    timing = time_alone(engine, Timing(rule="count", samples=10), pauses.append)
    assert (timing["throttled_samples"], len(timing["samples_ms"])) == (5, 10)
    assert pauses == pytest.approx([0.05, 0.05, 0.05, 0.075, 0.1125])
    with pytest.raises(MachineError, match="throttled"):
        time_alone(Engine(Device(), 20, throttled=range(1000)), Timing(), pauses.append)


def test_the_summary_and_its_interval():
    summary = summarize(range(1, 102))
    assert [summary[f"{key}_ms"] for key in ("median", "mean", "p90", "p99")] == [51, 51, 91, 100]
    noise = random.Random(0)
    series = ([noise.lognormvariate(0, 1) for _ in range(20)] for _ in range(500))
    intervals = [summarize(samples)["median_interval_ms"] for samples in series]
    assert 0.94 < sum(low <= 1 <= high for low, high in intervals) / 500 < 1


def test_noise_is_a_standard_deviation_that_one_outlier_does_not_set():
    noise = random.Random(0)
    times = [noise.lognormvariate(0, 0.01) for _ in range(300)]
    assert relative_noise([*times, 50]) == pytest.approx(0.01, rel=0.1)
