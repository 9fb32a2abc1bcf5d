"""Checks a leading engine on the samples that were held out of calibration and of the search."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

from routetune.errors import ConfigError, MachineError, RouteError, RoutetuneError
from routetune.execution.remote import RemoteBackend
from routetune.measure.records import AccuracyRecord
from routetune.measure.tolerance import Tolerance
from routetune.space.route import Route
from routetune.study.study import Study
from routetune.study.trials import Judge

_SAMPLES_PER_LIMIT = 32  # that get as long as one trial does


def is_ready(study: Study, judge: Judge, route: Route) -> bool:
    """Whether its engine is there, and has had every check."""
    if study.workload.confirms:
        return judge.is_confirmed(route)
    return study.store.manifest(route.id) is not None


def confirm(study: Study, backend: RemoteBackend, route: Route) -> None:
    store, judge, baseline = study.store, study.judge(), study.space.baseline
    if (manifest := store.manifest(route.id)) is None or is_ready(study, judge, route):
        return
    try:
        accuracy = held_out_accuracy(study, backend, route, store.engine(route.id))
    except (ConfigError, RouteError) as error:
        if route == baseline:  # nothing shows that the machine works, so nothing is recorded
            raise
        check_machine(study, backend, error)
        accuracy = manifest["accuracy"].copy()
        accuracy.update(
            {"fault": f"on the held-out samples: {str(error)[:2000]}", "complete": False}
        )
    study.check_unchanged()
    store.confirmations.write(route.id, {"files": manifest["files"], "accuracy": accuracy})


def held_out_accuracy(
    study: Study, backend: RemoteBackend, route: Route, engine: Path
) -> AccuracyRecord:
    baseline, lossy = study.space.baseline, study.policies.is_lossy(route.as_dict())
    yardstick = None if route == baseline else study.judge().yardstick
    hopeless = partial(_is_hopeless, study.tolerance, yardstick, lossy)
    return checked_in_full(study, backend, engine, hopeless)


def _never(_: AccuracyRecord) -> bool:
    return False


def checked_in_full(
    study: Study,
    backend: RemoteBackend,
    engine: Path,
    hopeless: Callable[[AccuracyRecord], bool] = _never,
) -> AccuracyRecord:
    return backend.confirm(
        engine,
        study.store.engine(study.space.baseline.id),
        kept=study.store.folder,
        hopeless=hopeless,
        times=1 + math.ceil(study.workload.samples / _SAMPLES_PER_LIMIT),
    )


def check_machine(study: Study, backend: RemoteBackend, error: RoutetuneError | str) -> None:
    """Runs the default engine, before a failure is held against another route."""
    try:
        backend.retime([study.store.engine(study.space.baseline.id)])
    except RouteError as control:
        raise MachineError(
            f"A route failed ({error}), but the default engine no longer runs either ({control}). "
            f"Nothing is recorded; run again once the machine works. See {study.log}."
        ) from control


def _is_hopeless(
    tolerance: Tolerance, yardstick: AccuracyRecord | None, lossy: bool, so_far: AccuracyRecord
) -> bool:
    return bool(tolerance.breach(so_far, yardstick or so_far, lossy))
