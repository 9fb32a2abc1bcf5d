import os
import sys
from importlib import import_module

import pytest

IDLE, USER_CLOCKS, POWER_CAP, HARDWARE_HEAT = 0x1, 0x2, 0x4, 0x40


def readings(device, count):
    return [device.watch.throttled() for _ in range(count)]


@pytest.mark.parametrize(
    "reasons, mhz", [(0, 2000), (0, 600), (IDLE, 210), (USER_CLOCKS, 600), (POWER_CAP, 1600)]
)
def test_a_healthy_or_locked_clock_is_not_throttled(gpu, device, reasons, mhz):
    gpu.clock_reasons, gpu.mhz = reasons, mhz
    assert not any(readings(device, 3))


def test_a_passing_dip_is_throttled_every_time(gpu, device):
    gpu.clock_reasons = POWER_CAP
    for _ in range(10):
        gpu.mhz = 1000
        assert all(readings(device, 2))
        gpu.mhz = 1900
        assert not device.watch.throttled()


def test_a_card_that_always_runs_at_its_power_cap_is_soon_accepted(gpu, device):
    gpu.clock_reasons, gpu.mhz = POWER_CAP, 1000
    assert readings(device, 8) == [True] * 5 + [False] * 3
    gpu.mhz = 600
    assert device.watch.throttled()


def test_the_hardwares_brake_is_never_accepted(gpu, device):
    gpu.clock_reasons, gpu.mhz = HARDWARE_HEAT, 500
    assert all(readings(device, 50))


def test_an_older_driver_is_asked_by_the_older_name(gpu, device):
    gpu.clock_reasons, gpu.mhz, gpu.unsupported = POWER_CAP, 500, {"event reasons"}
    assert device.watch.throttled()


def test_only_a_good_reading_is_reused(gpu, device, monkeypatch):
    module, now = import_module("routetune.backends.gpu.watch"), [0.0]
    monkeypatch.setattr(module, "_INTERVAL_S", 1)
    monkeypatch.setattr(module, "monotonic", lambda: now[0])
    assert not device.watch.throttled()
    gpu.clock_reasons, gpu.mhz = POWER_CAP, 500
    assert not device.watch.throttled()
    now[0] = 2
    assert all(readings(device, 2))


@pytest.mark.parametrize(
    "pids, others",
    [([os.getpid()], 0), ([os.getpid(), 1, 2], 2), ([1], 0), ([1, 2], 1), ([], 0)],
    ids=["alone", "shared", "alone in a container", "shared in a container", "hidden"],
)
def test_other_processes(gpu, device, pids, others):
    gpu.pids = pids
    assert device.watch.other_processes() == others


@pytest.mark.parametrize(
    "ours, theirs, others",
    [(os.getpid(), 0, 0), (os.getpid(), 40, 1), (1, 0, 0), (1, 40, 1)],
    ids=["idle", "at work", "idle in a container", "at work in a container"],
)
def test_a_process_that_only_holds_memory_does_not_count(gpu, device, ours, theirs, others):
    gpu.pids, gpu.percents = [ours, 2], {ours: 50, 2: theirs, 3: 90}
    assert device.watch.other_processes() == others


def test_other_mig_instances_do_not_count(gpu, device):
    gpu.pids, gpu.mig = [1, 2], True
    assert device.watch.other_processes() == 0


@pytest.mark.parametrize("lacking", ["package", "library", "queries"])
def test_without_nvml_nothing_is_wrong(gpu, lacking):
    gpu.clock_reasons, gpu.mhz, gpu.pids = HARDWARE_HEAT, 500, [1, 2]
    gpu.has_nvml = lacking != "library"
    if lacking == "queries":
        gpu.unsupported = {"clock", "max clock", "mig", "processes"}
    if lacking == "package":
        sys.modules["pynvml"] = None
    watch = import_module("routetune.backends.gpu.device").open_device().watch
    assert (watch.throttled(), watch.other_processes(), watch.lost()) == (False, 0, False)
