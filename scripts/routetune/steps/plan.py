"""Gathers the timings so far, and lists the next wave of trials. An empty wave ends the search."""

import math
from itertools import pairwise
from typing import TypeVar

from routetune.files import write_json, write_record
from routetune.measure.settings import CHECK
from routetune.study.engines import wanted
from routetune.study.finalists import finalists
from routetune.study.history import Planner
from routetune.study.leases import Leases
from routetune.study.records import Entry, Job, Plan
from routetune.study.repair import settle_default
from routetune.study.room import check_room
from routetune.study.study import Study, required

Item = TypeVar("Item")
# A long round is handed out in waves, so that when time runs out few jobs are left to skip. Waves
# grow with the study, since each plan reads all trials, but every job reads its whole wave.
_WAVE_PER_SLOT, _LARGEST_GROWN_WAVE = 64, 2000
_FEWEST_JOBS_PER_SLOT = 8  # in a whole wave, where trials share jobs


def main(study: Study, number: str) -> None:
    wave, outputs = int(number), study.outputs
    if wave == 0:
        check_room(study)
        _tidy_store(study)
    anew = settle_default(study) or wave == 0
    revisited = [] if anew else required(outputs.plan(wave - 1), Plan).revisited
    planner = Planner(study, anew, revisited)
    entries, state, trials = _wave(study, planner), planner.state, planner.trials
    planner.save(ended=not entries)
    if not entries:
        state.ended, state.cut_short = True, planner.cut_short()
        state.effects = planner.search.effects(planner.history())
    write_record(study.folder.search, state)

    # What the store has needs no job, but is a timing JSON like any other.
    for route in trials:
        if not outputs.timing(route.id).exists():
            write_json(outputs.timing(route.id), study.store.trials.read(route.id))
    default = trials.get(study.space.baseline)
    kept = wanted(list(trials.values()), default, len(state.entries)) if default else []
    leased = [*(entry.route for entry in entries), *(trial.route for trial in kept)]
    Leases(study.store, study.home).renew(route.id for route in leased)

    seconds = planner.seconds_a_trial
    jobs = [
        Job(share, outputs.timing(share[0].route.id).exists(), seconds * len(share))
        for share in share_out(entries, planner.per_job, study.request.slots)
    ]
    waiting = (entry.index for entry in state.entries if entry.route not in trials)
    revisited += [entry.route.id for entry in entries if entry.route in trials]
    for path in outputs.path.glob("plan-*.json"):  # of an earlier run, which this one replaces
        if int(path.stem.removeprefix("plan-")) > wave:
            path.unlink()
    plan = Plan(jobs, len(state.entries), min(waiting, default=0), revisited)
    write_record(outputs.plan(wave), plan)


def share_out(items: list[Item], per_job: int, slots: int) -> list[list[Item]]:
    """Jobs are even, and leave no slot idle."""
    turns = math.ceil(len(items) / (per_job * slots))
    count = min(turns * slots, len(items))
    cuts = [len(items) * job // count for job in range(count)]
    return [items[a:b] for a, b in pairwise([*cuts, len(items)])]


def _tidy_store(study: Study) -> None:
    store = study.store
    store.remove_damaged_engines()
    for route_id in store.engine_ids() if study.workload.own_check else ():
        # Its timing stands, but if it leads it is built again, and so gets today's check.
        manifest = store.manifest(route_id)
        if manifest and not CHECK.items() <= manifest["accuracy"].items():
            store.remove_engine(route_id)
    if study.request.retry_failures:
        store.forget_failures()
    if study.request.redo_trials:
        store.timings.remove(bool)


def _wave(study: Study, planner: Planner) -> list[Entry]:
    pending, trials = planner.pending(), planner.trials
    entries = {entry.route: entry for entry in planner.state.entries}
    baseline, request = study.space.baseline, study.request
    asked = set(request.indices)
    # The others are timed beside the default's engine, and if it fails there is no study. So
    # they only fill the devices that would be idle meanwhile.
    if baseline not in trials or study.store.manifest(baseline.id) is None:
        alone = asked or study.workload.one_process or request.studies > 1 or request.redo_trials
        others = [] if alone else [entry for entry in pending if entry.route != baseline]
        others = [entry for entry in others if entry.route not in trials]
        return [entries[baseline], *others][: request.slots]
    if entry := planner.awaiting_check(baseline):
        return [entry]
    if asked and asked <= {entry.index for entry in entries.values()}:
        return [entry for entry in pending if entry.index in asked and not study.out_of_time()]
    if pending and not study.out_of_time():
        per_slot = max(_WAVE_PER_SLOT, _FEWEST_JOBS_PER_SLOT * planner.per_job)
        return pending[: max(per_slot * request.slots, min(len(trials) // 2, _LARGEST_GROWN_WAVE))]
    # The leader must be confirmed, and its engine may have been given up under other settings.
    for trial in finalists(trials.values(), trials[baseline], len(entries)):
        if entry := planner.awaiting_check(trial.route):
            return [entry]
        if study.store.manifest(trial.route.id) is not None:
            break
    return []
