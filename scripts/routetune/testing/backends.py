"""What every back end must do, through the same worker process that the workflow uses."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter, methodcaller
from pathlib import Path
from typing import Any

import msgspec
import pytest

from routetune.backends import BACKENDS
from routetune.backends.base import Identity, Outcome, Setup, TrialSpec, Workload
from routetune.config import Settings
from routetune.errors import MachineError, RouteError
from routetune.execution.remote import run_apart
from routetune.execution.worker import BackendSpec, Task
from routetune.files import Json
from routetune.space.expression import parse_terms
from routetune.space.knobs import default_expression, knobs_of
from routetune.space.space import Space
from routetune.validation import checked


def _call(spec: BackendSpec, method: str, *arguments: object, gives: Any = Any) -> Any:
    return msgspec.convert(run_apart(Task(spec, methodcaller(method, *arguments)), {}), gives)


class BackendContract:
    """A subclass has the fixtures `config`, a study's config that names the back end, and `edit`,
    a function that changes the model's file. `routes` in the config picks the route to try."""

    @pytest.fixture
    def spec(self, config: Json, tmp_path: Path) -> BackendSpec:
        settings = Settings.of(BACKENDS[config["backend"]].with_defaults(checked(config)))
        spec = BackendSpec(settings, tmp_path / "scratch")
        spec.scratch.mkdir()
        return replace(spec, workload=_call(spec, "prepare", gives=Workload))

    def test_identity_is_stable_and_follows_the_model(
        self, spec: BackendSpec, edit: Callable[[], object]
    ) -> None:
        device = _call(spec, "identify")
        assert device["environment"]["device"]
        assert _call(replace(spec, workload=None), "identify") == device
        assert spec.workload and _call(spec, "prepare")["identity"] == spec.workload.identity
        edit()
        assert _call(spec, "prepare")["identity"] != spec.workload.identity

    def test_a_trial_leaves_a_checked_engine_that_can_be_timed_again(
        self, spec: BackendSpec, tmp_path: Path
    ) -> None:
        device = _call(spec, "identify", gives=Identity)
        spec = replace(spec, environment=device.environment)
        kept, default, other = (tmp_path / name for name in ("kept", "default", "other"))
        kept.mkdir()
        setup = _call(spec, "set_up", kept, gives=Setup)
        knobs = knobs_of({"tuner_options": [*device.knobs["tuner_options"], *setup.knobs]})
        space = Space(parse_terms(spec.settings.routes or default_expression(knobs, False), knobs))
        file = run_apart(Task(spec, attrgetter("engine_file")), {})
        timings: Json = {}
        pairs = ((default, None), (other, default))
        for route, (folder, beside) in zip(space.one_at_a_time(), pairs, strict=False):
            folder.mkdir()
            trial = TrialSpec(route.as_dict(), space.spell(route), folder, beside, timings.get)
            outcome = _call(spec, "trial", trial, kept, gives=Outcome)
            assert spec.workload and outcome.accuracy["fault"] is None
            losses = outcome.accuracy["losses"].values()
            assert max(loss[spec.workload.algorithm] for loss in losses) < 0.01
            assert outcome.timing["median_ms"] > 0 and outcome.build_s > 0
            assert (folder / file).stat().st_size
        assert [t["mean_ms"] > 0 for t in _call(spec, "retime", [other, default])] == [True, True]
        (other / file).write_bytes((other / file).read_bytes()[:10])
        with pytest.raises(RouteError):
            _call(spec, "retime", [other])

    def test_another_device_is_refused(self, spec: BackendSpec) -> None:
        other = dict.fromkeys(_call(spec, "identify")["environment"], "something else")
        with pytest.raises(MachineError, match="must not mix"):
            _call(replace(spec, environment=other), "retime", [])
