"""Builds, checks and times a job's routes, one after another, on a device of its own."""

import shutil
import sys
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from routetune.errors import ConfigError, MachineError, RouteError, RoutetuneError
from routetune.files import Json, read_json, token, write_text
from routetune.jobs.early import PostponedError, await_default
from routetune.jobs.engines import prune_in_passing
from routetune.jobs.run import Run
from routetune.jobs.supervise import OverdueError, dismiss_worker, log_tail
from routetune.report.console import progress
from routetune.report.results import publish_trial
from routetune.space.route import Route
from routetune.study.ledger import Entry
from routetune.study.slots import Slot, device_slot

_SPARE_BYTES = 16_000_000


def main(run: Run, route_id: str, done: str) -> None:
    """A job goes by the name of its first route."""
    first = read_json(run.member(route_id))
    members = [first, *(read_json(run.member(other)) for other in first["followers"])]
    with device_slot(run.request["devices"]) as slot:
        try:
            for member in takewhile(lambda _: not run.stopped.exists(), members):
                _settle(run, slot, Entry.of(member), member["planned"])
        finally:
            dismiss_worker()
    write_text(Path(done), "")


def _settle(run: Run, slot: Slot, entry: Entry, planned: int) -> None:
    route = entry.route
    known = run.judge().trial(route.id)
    if known is None:
        if route == run.space.baseline or not run.out_of_time():
            _try(run, slot, route, record=True)
    elif known.time_ms is not None and run.store.manifest(route.id) is None:
        # The search has acted on the recorded timing, so only the engine is replaced.
        _try(run, slot, route, record=False)
    judge = run.judge()
    if trial := judge.trial(route.id):
        if trial.status != "ok":
            dismiss_worker()  # what wrote wrong values may have written elsewhere too
        publish_trial(run.name, run.space, run.store, entry, trial)
        print(run.label(progress(entry.index, run.space.changes(route), trial)), file=sys.stderr)
        prune_in_passing(run, judge, planned)


def _try(run: Run, slot: Slot, route: Route, record: bool) -> None:
    store, baseline = run.store, run.space.baseline
    stale, began = store.manifest(route.id), time.monotonic()
    early = route != baseline and store.manifest(baseline.id) is None
    limit = run.settings.budget.seconds_per_build
    log = store.made("logs") / f".{token()}.log"  # another run may be trying this route too
    (folder := run.scratch / token()).mkdir(parents=True)
    task: Json = {
        "action": "trial",
        "route": route.as_dict(),
        "spelling": run.space.spell(route),
        "folder": str(folder),
        "default": None if route == baseline else baseline.id,
        "keep": run.workload.one_process,
        "early": early and {"stopped": str(run.stopped), "limit": limit},
    }
    try:
        try:
            # The default route is also timed again and again, to measure the noise.
            outcome = run.work(slot, task, log, times=2 if route == baseline else 1)
        except (ConfigError, RouteError) as error:
            if isinstance(error, ConfigError) and route == baseline:
                raise
            # Once the default route is built from the same settings, it is this route's doing.
            await_default(store, task, began)
            result = _failure(run, slot, route, error, log_tail(log))
        else:
            _check_disk(run, needed=0)  # a program may leave a cut-off engine and say nothing
            run.check_files()
            engine_bytes = store.add_engine(route.id, folder, outcome["accuracy"], stale)
            result = _measured(run, route, outcome) | {"engine_bytes": engine_bytes}
    except PostponedError:
        return
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(FileNotFoundError):
            store.open_up(log.replace(store.log(route.id)))
        if route == baseline:  # whose outputs may be the references
            store.open_up(*store.folder.iterdir())
    if record:
        result["wall_s"] = time.monotonic() - began
        store.write("trials", route.id, {"route": route.as_dict()} | result)


def _measured(run: Run, route: Route, outcome: Json) -> Json:
    # An engine that equals an earlier one comes with that one's timing, and so with its ids.
    timing = {"route_id": route.id, "default_id": run.space.baseline.id} | outcome["timing"]
    if outcome["fingerprint"] and timing["route_id"] == route.id:
        run.store.write("timings", outcome["fingerprint"], timing)
    timing.pop("format", None)
    return outcome | {"status": "measured", "timing": timing}


def _failure(run: Run, slot: Slot, route: Route, error: RoutetuneError, tail: str) -> Json:
    """What to record against a route, once the machine is cleared of blame."""
    baseline = run.space.baseline
    default = run.store.manifest(baseline.id)
    files = default["files"].values() if default else ()
    _check_disk(run, needed=sum(file["bytes"] for file in files))
    run.check_files()
    if route == baseline:
        ending = f" Its log ends:\n{tail}" if tail else ""
        raise RouteError(f"The default route itself fails: {str(error).rstrip('.')}.{ending}")
    try:
        run.work(slot, {"action": "retime", "engines": [baseline.id]})
    except RouteError as control:
        raise MachineError(
            f"A route failed ({error}), but the default engine no longer runs either ({control}). "
            f"Nothing is recorded; run again once the machine works. See {run.log}."
        ) from control
    result: Json = {"status": "failed", "reason": str(error)[:2000], "log_tail": tail}
    if isinstance(error, OverdueError):
        result |= {"status": "timeout", "timeout_s": run.settings.budget.seconds_per_build}
    return result


def _check_disk(run: Run, needed: int) -> None:
    for folder in (run.store.folder, run.scratch):
        if shutil.disk_usage(folder).free < needed + _SPARE_BYTES:
            raise MachineError(f"The disk that holds {folder} is full. Free some space.")
