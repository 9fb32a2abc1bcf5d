"""Builds, checks and times a job's routes, one after another, on a device of its own."""

import shutil
import sys
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from routetune.errors import ConfigError, RouteError, RoutetuneError
from routetune.files import Json, read_json, read_json_if_whole, token, write_json, write_text
from routetune.jobs.confirming import confirm
from routetune.jobs.control import check_disk, clear_the_machine
from routetune.jobs.early import PostponedError, await_default
from routetune.jobs.engines import prune_in_passing
from routetune.jobs.run import Run
from routetune.jobs.supervise import OverdueError, dismiss_worker, log_tail
from routetune.report.console import progress
from routetune.report.results import publish_trial
from routetune.space.route import Route
from routetune.study.ledger import Entry
from routetune.study.slots import Slot, device_slot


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
        # The search has acted on the recorded timing, so the engine and its losses are replaced.
        _try(run, slot, route, record=False)
    # A route has a second job because it leads. The default is the yardstick, and is not trusted.
    leads = known is not None or route == run.space.baseline
    if leads and (trial := run.judge().trial(route.id)) and trial.status == "ok":
        confirm(run, slot, route)
    judge = run.judge()
    if trial := judge.trial(route.id):
        if trial.status != "ok":
            dismiss_worker()  # what wrote wrong values may have written elsewhere too
        publish_trial(run.name, run.space, run.store, entry, trial)
        changes = run.declared_space.changes(route) if route == run.space.baseline else None
        line = progress(entry.index, changes or run.space.changes(route), trial, known is not None)
        print(run.label(line), file=sys.stderr)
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
        "early": early
        and {"ended": [str(run.stopped), str(run.failures(baseline.id))], "limit": limit},
    }
    try:
        try:
            # The default route is also timed again and again, to measure the noise.
            outcome = run.work(slot, task, log, times=2 if route == baseline else 1)
        except (ConfigError, RouteError) as error:
            if isinstance(error, ConfigError) and route == run.declared_space.baseline:
                raise
            # Once the default route is built from the same settings, it is this route's doing.
            await_default(store, task, began)
            result = _failure(run, slot, route, error, log_tail(log))
        else:
            check_disk(run, needed=0)  # a program may leave a cut-off engine and say nothing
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
    if result and record:
        result["wall_s"] = time.monotonic() - began
        store.write("trials", route.id, {"route": route.as_dict()} | result)
    elif result and "accuracy" in result and (known := store.read("trials", route.id)):
        store.write("trials", route.id, known | {"accuracy": result["accuracy"]})


def _measured(run: Run, route: Route, outcome: Json) -> Json:
    # An engine that equals an earlier one comes with that one's timing, and so with its ids.
    timing = {"route_id": route.id, "default_id": run.space.baseline.id} | outcome["timing"]
    if outcome["fingerprint"] and timing["route_id"] == route.id:
        run.store.write("timings", outcome["fingerprint"], timing)
    timing.pop("format", None)
    return outcome | {"status": "measured", "timing": timing}


def _failure(run: Run, slot: Slot, route: Route, error: RoutetuneError, tail: str) -> Json | None:
    """What to record against a route, once the machine is cleared of blame."""
    baseline = run.space.baseline
    default = run.store.manifest(baseline.id)
    files = default["files"].values() if default else ()
    check_disk(run, needed=sum(file["bytes"] for file in files))
    run.check_files()
    result: Json = {"status": "failed", "reason": str(error)[:2000], "log_tail": tail}
    if route == baseline:
        # A default that hangs would cost each candidate for its place an hour.
        if (isinstance(error, OverdueError) and not run.repair) or run.judge().trial(route.id):
            ending = f" Its log ends:\n{tail}" if tail else ""
            raise RouteError(f"The default route itself fails: {str(error).rstrip('.')}.{ending}")
        earlier = (read_json_if_whole(path := run.failures(route.id)) or {}).get("failures", [])
        write_json(
            path, {"failures": [*earlier, result | {"reason": result["reason"].rstrip(".")}]}
        )
        return None
    clear_the_machine(run, slot, error)
    if isinstance(error, OverdueError):
        result |= {"status": "timeout", "timeout_s": run.settings.budget.seconds_per_build}
    return result
