"""Records are validated on their way to the store, which drops any key that their type lacks."""

import json
from itertools import cycle

import msgspec
import numpy as np

from routetune.measure.comparison import Expected, compare_all
from routetune.measure.mix import blend
from routetune.measure.records import AccuracyRecord, TimingRecord
from routetune.measure.sampling import time_beside
from routetune.measure.settings import Accuracy, Timing


def survives(record, kind):
    stored = json.dumps(record)
    return json.dumps(msgspec.convert(json.loads(stored), kind)) == stored


def test_an_accuracy_record_is_kept_whole():
    exact = np.random.default_rng(0).normal(size=(4, 8, 10))
    roles = [{}, {}, {"held_out": True}, {"made": True}]
    pairs = [
        ({"y": y + y[::-1]}, Expected({"y": y}, **r)) for y, r in zip(exact, roles, strict=True)
    ]
    record = compare_all(pairs, Accuracy())
    assert all(record[key]["y"] for key in ("worst", "spread", "held_out_means", "made"))
    assert survives(record, AccuracyRecord)


def test_a_timing_of_a_mix_is_kept_whole():
    class Engine:
        times = cycle([1.0, 1.5, 1.25])

        def time(self, launches, cold):
            return next(self.times)

        def rest(self):
            pass

    timing = time_beside(Engine(), Engine(), Timing())
    mix = [{"label": label, "weight": 0.5} for label in ("x=1", "x=8")]
    assert survives(blend([timing, timing], mix), TimingRecord)
