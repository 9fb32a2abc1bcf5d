import sys
from importlib import import_module

import pytest

from routetune.errors import RouteError


class Work:
    """Takes `ms` on the fake clock. `in_capture` is what it does wrong while being captured."""

    def __init__(self, gpu, device, ms=1.0, in_capture=None):
        self.gpu, self.ms, self.in_capture, self.stale_error = gpu, ms, in_capture, False
        stream = import_module("pycuda.driver").Stream()
        self.queue = gpu.queue(stream.handle)
        self.timer = import_module("routetune.backends.gpu.timer").Timer(device, stream, self)

    def __call__(self):
        if self.stale_error:
            self.stale_error = False
            raise RouteError("an error from before")
        if self.in_capture and self.queue.captured is not None:
            self.queue.spoilt = "spoils" in self.in_capture
            self.stale_error = "lingers" in self.in_capture
            if "fails" in self.in_capture:
                raise RouteError("not while capturing")
        ms = self.ms
        self.queue.put("work", lambda: setattr(self.gpu, "clock_ms", self.gpu.clock_ms + ms))

    def history_of(self, launches, cold):
        self.gpu.history.clear()
        self.timer.time(launches, cold)
        return self.gpu.history


def test_the_events_enclose_only_the_graphs_launches(gpu, device):
    work = Work(gpu, device)
    assert work.timer.time(3, cold=False) == 3
    assert work.history_of(2, False) == ["graph work", "event", *["graph work"] * 2, "event"]
    assert work.timer.notes() == {"cuda_graph": True, "other_processes": 0}


def test_a_long_launch_needs_no_lead_in(gpu, device):
    work = Work(gpu, device, ms=20)
    work.timer.time(1, cold=False)
    assert work.history_of(1, False) == ["event", "graph work", "event"]


def test_a_cold_sample_comes_straight_after_the_flush(gpu, device):
    work = Work(gpu, device)
    assert work.timer.time(1, cold=True) == 1
    assert work.history_of(1, True) == [f"fill {2 * gpu.l2_bytes}", "event", "graph work", "event"]
    work.timer.free()
    assert not gpu.memory and not gpu.graphs


@pytest.mark.parametrize("fault", ["fails", "spoils", "spoils and fails", "fails and lingers"])
def test_a_failed_capture_leaves_plain_launches(gpu, device, fault):
    work = Work(gpu, device, in_capture=fault)
    assert work.timer.time(2, cold=False) == 2
    assert work.history_of(1, False) == ["work", "event", "work", "event"]
    assert not work.timer.notes()["cuda_graph"]
    assert not gpu.graphs


def test_without_cuda_bindings_launches_are_plain(gpu, device):
    sys.modules["cuda.bindings"] = None
    work = Work(gpu, device)
    assert work.timer.time(1, cold=False) == 1
    assert not work.timer.notes()["cuda_graph"]


def test_a_reset_captures_afresh(gpu, device):
    work = Work(gpu, device)
    work.timer.time(1, cold=False)
    work.ms = 2.0
    assert work.timer.time(1, cold=False) == 1
    work.timer.reset()
    assert work.timer.time(1, cold=False) == 2
    assert len(gpu.graphs) == 1


def test_a_throttled_sample_is_dropped(gpu, device):
    gpu.clock_reasons, gpu.mhz = 0x4, 500
    assert Work(gpu, device).timer.time(1, cold=False) is None


def test_a_process_that_has_left_by_the_end_is_still_noted(gpu, device):
    work, gpu.pids = Work(gpu, device), [1, 2]
    work.timer.time(1, cold=False)
    gpu.pids = [1]
    assert work.timer.notes()["other_processes"] == 1
