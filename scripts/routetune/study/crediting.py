"""Adds to a verdict which of the winner's changes gain time, and how much of its gain was luck."""

import math
from collections.abc import Sequence
from contextlib import closing, suppress
from statistics import fmean

from routetune.execution.remote import RemoteBackend
from routetune.measure.credit import Credited, Crediting
from routetune.measure.hindsight import Changes, Hindsight
from routetune.measure.rebuilding import UnusableError
from routetune.measure.verdict import LEAST_GAIN
from routetune.report.records import Credit
from routetune.space.precision import shapes_the_graph
from routetune.study.documents import VerdictRecord
from routetune.study.drawing import draw, timing_noise
from routetune.study.outcome import OUT_OF_REBUILDS
from routetune.study.rebuilds import Rebuilds
from routetune.study.study import Study
from routetune.study.trials import Trial
from routetune.study.verdicts import reach_verdict


def with_credit(
    study: Study, backend: RemoteBackend, verdict: VerdictRecord, trials: Sequence[Trial]
) -> VerdictRecord:
    """The winning engine may come back as a better build of its route."""
    by_id, vary = {trial.route.id: trial for trial in trials}, study.prepared.builds_vary
    winner, default = by_id[verdict["winner"]], by_id[study.space.baseline.id]
    changes = winner.route.changes - default.route.changes
    hindsight = Hindsight(_times(trials, default), units := _units(changes))
    with closing(Rebuilds(study, backend, winner, verdict["files"][winner.route.id])) as rebuilds:
        credited = _settled(rebuilds, study.settings.budget.most_rebuilds)
        if credited is None:
            min_gain = study.settings.min_gain
            least = LEAST_GAIN if min_gain is None else min(min_gain, LEAST_GAIN)
            credited = Crediting(units, rebuilds, hindsight, least, proven=not vary).run()
            if rebuilds.spent in (None, OUT_OF_REBUILDS):
                rebuilds.stored["answer"] = {
                    "credited": dict(sorted(credited.changes)),
                    "untested": dict(sorted(credited.untested)),
                    "allowed": study.settings.budget.most_rebuilds,
                }
        if not credited.changes and not default.eligible:  # a policy must keep within the limits
            credited = Credited(changes, credited.untested)
        unfinished = (rebuilds.spent or OUT_OF_REBUILDS) if credited.untested else None
        noise = timing_noise(verdict)
        if vary and draw(study, backend, rebuilds, winner, hindsight.spread, noise):
            again = reach_verdict(study, backend, default, [winner])
            verdict = again | {"race_ms": verdict["race_ms"]}
        else:
            rebuilds.save()
    if verdict["winner"] != winner.route.id:
        return verdict
    speedup, luck = _without_luck(verdict, rebuilds, changes, credited, vary)
    spread = rebuilds.spread()
    credit = Credit(
        speedup=speedup,
        luck=luck,
        # A sample is the mean of two ratios, so it has as much noise as one timing.
        build_spread=spread.beyond(noise) if vary and spread.freedom else None,
        builds=rebuilds.stored["builds"],
        replaced=rebuilds.stored["replaced"],
        untested=dict(sorted(credited.untested)),
        unfinished=unfinished,
    )
    verdict["credited"], verdict["credit"] = dict(sorted(credited.changes)), credit
    if record := rebuilds.record(rebuilds.route(credited.changes)):
        verdict["credited_accuracy"] = record["accuracy"]
    return verdict


def _without_luck(
    verdict: VerdictRecord, rebuilds: Rebuilds, changes: Changes, credited: Credited, vary: bool
) -> tuple[float, float | None]:
    """The speedup of a new build of the credited changes, and the factor that was luck."""
    # Each is the log of a new build's time over that of the engine that is handed over.
    gain = math.log(verdict["baseline_ms"] / verdict["best_ms"])
    plain = fmean(rebuilds.taken(frozenset()) or [gain]) if vary else gain
    whole = rebuilds.taken(changes)
    kept = rebuilds.taken(credited.changes) or whole
    lasting = plain - fmean(kept or [0]) if credited.changes else 0.0
    if credited.untested:  # what is not credited may yet be real
        luck = gain - plain + fmean(whole) if whole else None
    else:
        luck = gain - lasting if kept or not credited.changes else None
    return math.exp(lasting), math.exp(luck) if vary and luck is not None else None


def _settled(rebuilds: Rebuilds, allowed: int) -> Credited | None:
    """An earlier run's answer, if today's limits allow its route and no more builds would help."""
    answer = rebuilds.stored["answer"]
    if answer and not (answer["untested"] and allowed > answer["allowed"]):
        with suppress(UnusableError):
            rebuilds.record(rebuilds.route(changes := frozenset(answer["credited"].items())))
            return Credited(changes, frozenset(answer["untested"].items()))
    return None


def _units(changes: Changes) -> list[Changes]:
    """The precision is one choice, although it takes many knobs to spell."""
    precision = frozenset(change for change in changes if shapes_the_graph(change[0]))
    others = [frozenset([change]) for change in sorted(changes - precision)]
    return [precision, *others] if precision else others


def _times(trials: Sequence[Trial], default: Trial) -> dict[Changes, float]:
    """Of undisturbed trials with timings of their own, since a copy would hide the spread."""
    return {
        trial.route.changes - default.route.changes: math.log(trial.time_ms)
        for trial in trials
        if trial.time_ms and (trial.eligible or trial is default) and not trial.busy
        if trial.record["timing"]["route_id"] == trial.route.id
    }
