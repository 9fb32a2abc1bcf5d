"""The waits are on a clock of the test's own."""

from types import SimpleNamespace

import pytest

from routetune.config import Budget, Settings
from routetune.study import quiet
from routetune.study.quiet import Quiet
from routetune.study.retiming import Retimer


class Machine:
    """It is busy whenever `busy` says so of the time. A timing takes a second."""

    def __init__(self, folder):
        self.now, self.busy, self.said = 0.0, lambda now: False, []
        self.slot = SimpleNamespace(key=None)
        self.study = SimpleNamespace(
            request=SimpleNamespace(token="first", started=0, needs_gpu=False),
            settings=Settings(budget=Budget(seconds_busy=30), threads=2),
            folder=SimpleNamespace(scratch=folder, stopped=folder / "stopped"),
            space=SimpleNamespace(baseline=SimpleNamespace(id="default")),
            say=self.said.append,
        )

    def cores_are_free(self, _threads, seconds):
        self.now += seconds
        return not self.busy(self.now)

    def retime(self, engines):
        lost, self.now = float(self.busy(self.now)), self.now + 1
        return [{"median_ms": 10 + 10 * lost, "cores_lost": lost} for _ in engines]

    def timed(self, stage="search"):
        """As a new job would."""
        return Quiet(self.study, self, stage).timed(lambda: self.retime([0]), list)[0]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path)
    clock = SimpleNamespace(monotonic=lambda: machine.now, time=lambda: machine.now)
    monkeypatch.setattr(quiet, "time", clock)
    monkeypatch.setattr(quiet, "cores_are_free", machine.cores_are_free)
    monkeypatch.setattr(quiet, "stop_if_abandoned", lambda: None)
    monkeypatch.delenv(quiet.IGNORE_LOAD)
    return machine


def test_a_quiet_machine_costs_nothing(machine):
    assert "busy" not in machine.timed()
    assert (machine.now, machine.said) == (1, [])


def test_a_passing_load_is_waited_out(machine):
    machine.busy = lambda now: now < 10
    assert machine.timed() == {"median_ms": 10, "cores_lost": 0}
    assert "Waiting up to 30 s" in machine.said[0]


def test_a_lasting_load_is_waited_for_once_a_stage_and_run(machine):
    machine.busy = lambda now: True
    assert all("busy" in machine.timed() for _ in range(20))
    assert machine.now == pytest.approx(20 + 30, abs=1)
    machine.timed("verdict")
    machine.study.request.token = "second"
    machine.timed()
    assert machine.now == pytest.approx(22 + 90, abs=2)


def test_a_load_that_comes_and_goes_takes_a_bounded_share_of_the_run(machine):
    machine.busy = lambda now: now % 22 < 20
    for _ in range(300):
        machine.timed()
    assert 300 + 30 < machine.now <= (300 + 32) / 0.75


@pytest.mark.parametrize("disturbed, busy", [(0, False), (1, False), (2, True)])
def test_a_verdict_bears_as_many_disturbed_timings_as_it_trims(machine, disturbed, busy):
    machine.study.settings = Settings(budget=Budget(seconds_busy=0))
    machine.study.request.started, machine.busy = 1e6, lambda now: now < disturbed
    timer = Retimer(machine.study, machine, {"default": 0, "other": 1}, "default")
    for _ in range(6):
        timer(["default", "other"])
    assert bool(timer.busy) == busy
