import pytest

from routetune.config import Settings
from routetune.measure.tolerance import Tolerance
from routetune.space.precision import Layout
from routetune.space.route import Route
from routetune.study.policy import Policies
from routetune.study.store import Store
from routetune.study.trials import Judge


def test_times_share_one_scale_after_a_knob_is_fixed(tmp_path):
    store = Store(tmp_path)
    plain, fixed, both = map(Route.of, ({}, {"-a": "on"}, {"-a": "on", "-b": "on"}))

    def record(route, ms, default, default_ms=None):
        timing = {"median_ms": ms, "route_id": route.id, "default_id": default.id}
        timing |= {"default": {"median_ms": default_ms}} if default_ms else {}
        sizes = {"engine_bytes": 1, "memory_bytes": 1}
        facts = {"status": "measured", "accuracy": {"fault": None, "losses": {}}, "timing": timing}
        store.trials.write(route.id, {"route": route.as_dict()} | facts | sizes)

    record(plain, 10, plain)
    record(fixed, 16, plain, 20)  # the machine was half as fast then
    record(both, 3, fixed, 6)
    policies = Policies(Settings(), {}, Layout.of(None))
    judge = Judge(store, Settings(), Tolerance("l0", None), fixed, policies)
    times = [judge.trial(route.id).time_ms for route in (plain, fixed, both)]
    assert times == pytest.approx([10, 8, 4])
