"""Builds, checks and times a job's routes, one after another, and emits each one's timing JSON."""

import os
from itertools import takewhile
from pathlib import Path

from routetune.execution.remote import RemoteBackend
from routetune.execution.supervise import dismiss_worker
from routetune.files import write_json
from routetune.report.console import say
from routetune.space.route import spell
from routetune.study.attempt import Attempt
from routetune.study.confirming import confirm
from routetune.study.documents import TrialRecord
from routetune.study.engines import prune_in_passing
from routetune.study.records import Entry, Plan
from routetune.study.results import publish_trial
from routetune.study.study import Study, required
from routetune.study.trials import Trial

_SKIPPED = TrialRecord(status="skipped")


def main(study: Study, route_id: str, output: str) -> None:
    plan, record = required(study.outputs.plans()[-1], Plan), None
    if job := plan.job_of.get(route_id):  # or else Snakemake wants again what the store has
        with study.backend() as backend:
            entries = takewhile(lambda _: not study.folder.stopped.exists(), job.entries)
            record = next(iter([_settle(study, backend, e, plan.planned) for e in entries]), None)
    write_json(Path(output), record or study.store.trials.read(route_id) or _SKIPPED)


def _settle(study: Study, backend: RemoteBackend, entry: Entry, planned: int) -> TrialRecord:
    route, store, is_default = entry.route, study.store, entry.route == study.space.baseline
    known, record = None if study.must_redo(route) else study.judge().trial(route.id), None
    if known is None:
        if is_default or not study.out_of_time():
            record = Attempt(study, backend, route).run()
            if record["status"] != "built" and "attempts" not in record:
                store.trials.write(route.id, record)
    elif known.time_ms is not None and store.manifest(route.id) is None:
        # The search has acted on the recorded timing, so the engine and its losses are replaced.
        rebuilt, stored = Attempt(study, backend, route).run(), store.trials.read(route.id)
        if stored and "accuracy" in rebuilt:
            store.trials.write(route.id, stored | {"accuracy": rebuilt["accuracy"]})
    record = record or store.trials.read(route.id) or _SKIPPED
    _emit(study.outputs.timing(route.id), record)
    # A route has a second job because it leads. The default is the yardstick, and is not trusted.
    if (known or is_default) and (trial := study.judge().trial(route.id)) and trial.status == "ok":
        confirm(study, backend, route)
    judge = study.judge()
    if trial := judge.trial(route.id):
        if trial.status != "ok":
            dismiss_worker()  # what wrote wrong values may have written elsewhere too
        publish_trial(study.home, study.space, store, entry, trial)
        changes = (study.declared_space if is_default else study.space).changes(route)
        plain = "the policy's route" if study.settings.mode == "normal" else "the default route"
        line = _progress(entry.index, changes, plain, trial, again=known is not None)
        say(study.label(line))
        prune_in_passing(study, judge, planned)
    return record


def _emit(path: Path, record: TrialRecord) -> None:
    """A second job keeps the date, or the next run would redo the plans that came in between."""
    before = path.stat() if path.exists() else None
    write_json(path, record)
    if before:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def _progress(index: int, changes: dict[str, str], plain: str, trial: Trial, again: bool) -> str:
    route = spell(changes) or plain
    if len(route) > 70:
        route = f"{len(changes)} changes"
    time = "" if trial.time_ms is None else f"{trial.time_ms:.4g} ms"
    reason = f" ({trial.reason.splitlines()[0][:160]})" if trial.reason else ""
    reason = reason or " (checked in full)" * again
    return f"[{index:>3}] {trial.status:<10} {time:>10}  {route}{reason}"
