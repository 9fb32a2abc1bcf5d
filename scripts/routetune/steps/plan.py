"""Gathers the timings so far, and lists the next wave of trials. An empty wave ends the search."""

import math
from dataclasses import asdict
from itertools import pairwise

from routetune.files import read_json, write_json
from routetune.jobs.engines import wanted
from routetune.jobs.repair import settle_default
from routetune.jobs.room import check_room
from routetune.jobs.rounds import Rounds
from routetune.jobs.run import Run
from routetune.measure.settings import CHECK
from routetune.study.finalists import finalists
from routetune.study.ledger import Entry

# A long round is handed out in waves. That keeps the DAG small, and when time runs out few jobs
# are left to skip. Waves grow with the study, so that all the plans together take linear time.
_WAVE_PER_SLOT = 64
_FEWEST_JOBS_PER_SLOT = 8  # in a whole wave, where trials share jobs


def main(run: Run, wave: str) -> None:
    if wave == "0":
        check_room(run)
        run.store.remove_damaged_engines()
        if run.workload.own_check:
            _remove_outdated_engines(run)
        if run.request["retry"]:
            run.store.forget_failures_and_verdicts()
    rebuilt = [] if wave == "0" else read_json(run.folder / f"plan-{int(wave) - 1}.json")["rebuilt"]
    if anew := settle_default(run) or wave == "0":
        rebuilt = []
    rounds = Rounds(run, anew, rebuilt)
    jobs = _wave(run, rounds)
    rebuilt += [entry.route.id for entry in jobs if entry.route in rounds.trials]

    rounds.save()
    write_json(run.folder / "ledger.json", rounds.ledger.as_json())
    seconds = rounds.seconds_a_trial
    engines = set(run.store.engine_ids())
    followers = share_out([entry.route.id for entry in jobs], rounds.per_job, run.request["slots"])
    default, trials = rounds.trials.get(run.space.baseline), list(rounds.trials.values())
    kept = wanted(trials, default, len(rounds.ledger.entries)) if default else []
    run.claims.stake([*(entry.route.id for entry in jobs), *(trial.route.id for trial in kept)])
    for entry in [*jobs, *(e for e in rounds.ledger.entries if e.route.id in engines)]:
        member = entry.as_json() | {"planned": len(rounds.ledger.entries)}
        member["followers"] = others = followers.get(entry.route.id, [])
        member["seconds"] = seconds * (1 + len(others))
        write_json(run.member(entry.route.id), member)
    waiting = [entry for entry in rounds.ledger.entries if entry.route not in rounds.trials]
    effects = [] if jobs else rounds.search.effects(rounds.history())
    write_json(
        run.folder / f"plan-{wave}.json",
        {
            "jobs": {entry.route.id: entry.index for entry in jobs},
            "follows": {other: first for first, others in followers.items() for other in others},
            "settled_below": min((entry.index for entry in waiting), default=0),
            "rebuilt": rebuilt,
            "cut_short": not jobs and rounds.cut_short(),
            "effects": [asdict(effect) for effect in effects],
        },
    )


def share_out(route_ids: list[str], per_job: int, slots: int) -> dict[str, list[str]]:
    """The routes that follow the first of each job. Jobs are even, and leave no slot idle."""
    turns = math.ceil(len(route_ids) / (per_job * slots))
    count = min(turns * slots, len(route_ids))
    cuts = [len(route_ids) * job // count for job in range(count)]
    return {route_ids[a]: route_ids[a + 1 : b] for a, b in pairwise([*cuts, len(route_ids)])}


def _remove_outdated_engines(run: Run) -> None:
    """Their timings stand, but one that leads is built again, and so gets today's check."""
    for route_id in run.store.engine_ids():
        manifest = run.store.manifest(route_id)
        if manifest and not CHECK.items() <= manifest["accuracy"].items():
            run.store.remove_engine(route_id)


def _wave(run: Run, rounds: Rounds) -> list[Entry]:
    pending = rounds.pending()
    entries = {entry.route: entry for entry in rounds.ledger.entries}
    baseline = run.space.baseline
    asked = set(run.request["indices"])
    # The others are timed beside the default's engine, and if it fails there is no study. So
    # they only fill the devices that would be idle meanwhile.
    if baseline not in rounds.trials or run.store.manifest(baseline.id) is None:
        alone = asked or run.workload.one_process or run.request["studies"] > 1
        others = [] if alone else [entry for entry in pending if entry.route != baseline]
        others = [entry for entry in others if entry.route not in rounds.trials]
        return [entries[baseline], *others][: run.request["slots"]]
    if entry := rounds.awaiting_check(baseline):
        return [entry]
    if asked and asked <= {entry.index for entry in entries.values()}:
        return [entry for entry in pending if entry.index in asked and not run.out_of_time()]
    if pending and not run.out_of_time():
        per_slot = max(_WAVE_PER_SLOT, _FEWEST_JOBS_PER_SLOT * rounds.per_job)
        return pending[: max(per_slot * run.request["slots"], len(rounds.trials) // 2)]
    # The leader must be confirmed, and its engine may have been given up under other settings.
    ranked = finalists(rounds.trials.values(), rounds.trials[baseline], len(entries))
    for route in (trial.route for trial in ranked):
        if entry := rounds.awaiting_check(route):
            return [entry]
        if run.store.manifest(route.id) is not None:
            break
    return []
