"""Checks a leading engine on the samples that were held out of calibration and of the search."""

import math
from dataclasses import asdict

from routetune.errors import ConfigError, RouteError
from routetune.jobs.control import clear_the_machine
from routetune.jobs.run import Run
from routetune.space.route import Route
from routetune.study.slots import Slot
from routetune.study.trials import Judge

_SAMPLES_PER_LIMIT = 32  # that get as long as one trial does


def is_ready(run: Run, judge: Judge, route: Route) -> bool:
    """Whether its engine is there, and has had every check."""
    return (
        judge.is_confirmed(route) if run.workload.confirms else bool(run.store.manifest(route.id))
    )


def confirm(run: Run, slot: Slot, route: Route) -> None:
    judge, baseline, manifest = run.judge(), run.space.baseline, run.store.manifest(route.id)
    if manifest is None or is_ready(run, judge, route):
        return
    task = {
        "action": "confirm",
        "engines": [route.id, baseline.id],
        "tolerance": asdict(run.tolerance),
        "yardstick": None if route == baseline else judge.yardstick,
        "lossy": run.policies.is_lossy(route.as_dict()),
    }
    try:
        accuracy = run.work(
            slot, task, times=1 + math.ceil(run.workload.samples / _SAMPLES_PER_LIMIT)
        )
    except (ConfigError, RouteError) as error:
        if route == baseline:  # nothing shows that the machine works, so nothing is recorded
            raise
        clear_the_machine(run, slot, error)
        fault = f"on the held-out samples: {str(error)[:2000]}"
        accuracy = manifest["accuracy"] | {"fault": fault, "complete": False}
    run.check_files()
    run.store.write("confirmations", route.id, {"files": manifest["files"], "accuracy": accuracy})
