"""What the speed check concludes from given timings."""

from collections import defaultdict
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import pytest

from routetune.config import Settings
from routetune.space.route import Route
from routetune.study import still_faster


def conclusion(monkeypatch, times, claimed, busy=None, slowest_shape=None):
    """The default route takes 1 ms, and the engine takes each of `times` in turn."""
    ours = cycle(times)

    class Timer:
        objective = "median_ms"

        def __init__(self, _study, _backend, _engines, control):
            self.control, self.busy, self.seen = control, busy, defaultdict(list)

        def __call__(self, names):
            for name in names:
                ms = 1.0 if name == self.control else next(ours)
                shape_ms = ms if name == self.control else slowest_shape or ms
                shapes = [{"shape": "1x8", "weight": 0.1, "median_ms": shape_ms}]
                self.seen[name].append({"median_ms": ms, "shapes": shapes})
            return {name: self.seen[name][-1]["median_ms"] for name in names}

    monkeypatch.setattr(still_faster, "Retimer", Timer)
    known = SimpleNamespace(baseline=Route(), shapes={})
    study = SimpleNamespace(settings=Settings(), space=known, workload=known)
    task = SimpleNamespace(tuned=claimed and {"speedup": claimed})
    bench = SimpleNamespace(study=study, task=task, backend=None, engine=Path(), default=Path)
    return still_faster.check_speed(bench)


@pytest.mark.parametrize(
    ("times", "scene", "status", "said"),
    [
        ([0.79, 0.8, 0.81], {"claimed": 2}, "passed", "1.25x the speed"),
        ([0.99, 1, 1.01], {"claimed": 2}, "failed", "no longer faster"),
        ([0.7, 1, 1.4], {"claimed": 1.02}, "unchecked", "too noisy"),
        ([0.99, 1, 1.01], {"claimed": 2, "busy": "others ran"}, "unchecked", "since others ran"),
        ([0.49, 0.5, 0.51], {"claimed": 2, "busy": "others ran"}, "passed", "although others"),
        ([0.49, 0.5, 0.51], {"claimed": 2, "slowest_shape": 1.2}, "failed", "limits.slowdown"),
        ([0.99, 1, 1.01], {"claimed": None}, "unchecked", "whether it ever was"),
        ([1.49, 1.5, 1.51], {"claimed": None}, "failed", "0.67x the speed"),
    ],
)
def test_only_a_certain_gain_passes(monkeypatch, times, scene, status, said):
    check = conclusion(monkeypatch, times, **scene)
    assert check.status == status and said in check.text, check


def test_a_certain_gain_ends_the_test_although_its_interval_is_wide(monkeypatch):
    assert conclusion(monkeypatch, [0.4, 0.5, 0.6], claimed=2).figures["pairs"] == 6
