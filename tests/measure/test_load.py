import os
import subprocess
import sys
from time import perf_counter, process_time

import pytest

from routetune.measure import cores
from routetune.measure.cores import Usage, quota, usable_cores
from routetune.measure.load import disturbance, survives_load
from routetune.measure.sampling import time_alone
from routetune.measure.settings import Timing


@pytest.fixture
def linux(tmp_path, monkeypatch):
    """Writes what the kernel would show, with the cgroups mounted at `cg`."""

    def show(cgroup, mount, root="/", **files):
        files["proc/self/cgroup"] = cgroup
        files["proc/self/mountinfo"] = f"30 25 0:26 {root} {tmp_path / 'cg'} rw shared:4 - {mount}"
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(cores, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    cores._cgroups.cache_clear()
    yield show
    cores._cgroups.cache_clear()


def test_the_tightest_quota_above_a_process_limits_its_threads(linux):
    files = {"cg/pod/cpu.max": "250000 100000", "cg/pod/job/cpu.max": "max 100000"}
    linux(
        "0::/pod/job", "cgroup2 cgroup2 rw", **files, **{"cg/pod/cpu.stat": "throttled_usec 5000"}
    )
    assert (quota(), usable_cores(), Usage.now().throttled) == (2.5, 2, 0.005)


def test_a_container_on_cgroups_1_sees_its_own_group_as_the_top(linux):
    files = {"cg/cpu.cfs_quota_us": "50000", "cg/cpu.cfs_period_us": "100000"}
    mount = "cgroup cgroup rw,cpu,cpuacct"
    linux("5:memory:/other\n4:cpu,cpuacct:/docker/ab", mount, root="/docker/ab", **files)
    assert (quota(), usable_cores()) == (0.5, 1)


def test_where_the_system_says_nothing_no_core_is_lost(linux):
    before = Usage.now()
    assert (quota(), usable_cores(), (Usage.now() - before).cores_lost) == (None, 8, 0)


@pytest.mark.parametrize(
    "usage, disturbed",
    [
        (Usage(1, ours=2), False),
        (Usage(1, ours=1, others=1), False),
        (Usage(1, ours=2, waited=2), False),
        (Usage(1, ours=1.95, waited=0.05, others=0.05), False),
        (Usage(1, ours=1.3, waited=0.7, others=0.7), True),
        (Usage(1, ours=1, throttled=0.5), True),
        (Usage(1, ours=2, stolen=0.3), True),
    ],
    ids=["idle", "other cores", "own threads", "a desktop", "a rival", "a quota", "a hypervisor"],
)
def test_only_time_that_the_engine_lost_disturbs_it(usage, disturbed):
    timing = {"cores_lost": usage.cores_lost}
    assert bool(disturbance(timing, on_gpu=False)) == disturbed
    assert not disturbance(timing, on_gpu=True)


class Spinning:
    def time(self, launches, cold):
        began, until = perf_counter(), process_time() + 0.002
        while process_time() < until:
            pass
        return 1000 * (perf_counter() - began)


def test_a_real_rival_on_the_same_core_is_seen():
    if not Usage.now().others or not Usage.now().waited:
        pytest.skip("this kernel does not show the cores' use")
    ours = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(ours)})
    spin = [sys.executable, "-S", "-c", "print(flush=True)\nwhile True: pass"]
    with subprocess.Popen(spin, stdout=subprocess.PIPE) as rival:
        try:
            rival.stdout.readline()
            timing = time_alone(Spinning(), Timing(rule="count", max_seconds=60, warmup_seconds=0))
        finally:
            rival.kill()
            os.sched_setaffinity(0, ours)
    assert "cores from the engine" in disturbance(timing, on_gpu=False)


def timings(quickest, threads=2.0, sleeps=0.0):
    return [{"samples_ms": [quickest, 30], "cores": {"threads": threads, "sleeps": sleeps}}]


@pytest.mark.parametrize(
    "ours, survives",
    [(timings(5), True), (timings(9.9), False), (timings(5, 1), False), (timings(5, 2, 40), False)],
    ids=["less work", "as quick at best", "fewer threads", "sleeping threads"],
)
def test_a_gain_under_load_counts_only_if_it_is_from_less_work(ours, survives):
    assert survives_load(ours, timings(10)) == survives
