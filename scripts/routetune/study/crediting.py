"""Adds to a verdict which of the winner's changes gain time, and how much of its gain was luck."""

import math
from collections.abc import Sequence
from contextlib import closing, suppress
from statistics import fmean

from routetune.execution.remote import RemoteBackend
from routetune.measure.credit import Credited, Crediting, SpentError, UnusableError
from routetune.measure.hindsight import Changes, Hindsight
from routetune.measure.verdict import LEAST_GAIN
from routetune.report.records import Credit
from routetune.space.precision import shapes_the_graph
from routetune.study.documents import VerdictRecord
from routetune.study.drawing import draw, timing_noise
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
        credited = _settled(rebuilds)
        if credited is None:
            min_gain = study.settings.min_gain
            least = LEAST_GAIN if min_gain is None else min(min_gain, LEAST_GAIN)
            credited = Crediting(units, rebuilds, hindsight, least, proven=not vary).run()
            if not rebuilds.spent:
                rebuilds.stored["credited"] = dict(sorted(credited.changes))
        noise = timing_noise(verdict)
        if vary and draw(study, backend, rebuilds, winner, hindsight.spread, noise):
            again = reach_verdict(study, backend, default, [winner])
            verdict = again | {"race_ms": verdict["race_ms"]}
        else:
            rebuilds.save()
    if verdict["winner"] != winner.route.id:
        return verdict
    # Each is the log of a new build's time over that of the engine that is handed over.
    gain = math.log(verdict["baseline_ms"] / verdict["best_ms"])
    plain = fmean(rebuilds.taken(frozenset()) or [gain]) if vary else gain
    again = rebuilds.taken(credited.changes) or rebuilds.taken(changes)
    lasting = plain - fmean(again or [0]) if credited.changes else 0.0
    shown = bool(again) if credited.changes else not credited.untested
    spread = rebuilds.spread()
    credit = Credit(
        speedup=math.exp(lasting),
        luck=math.exp(gain - lasting) if vary and shown else None,
        # A sample is the mean of two ratios, so it has as much noise as one timing.
        build_spread=spread.beyond(noise) if vary and spread.freedom else None,
        builds=rebuilds.stored["builds"],
        replaced=rebuilds.stored["replaced"],
        untested=dict(sorted(credited.untested)),
        unfinished=rebuilds.spent,
    )
    verdict["credited"], verdict["credit"] = dict(sorted(credited.changes)), credit
    if record := rebuilds.record(rebuilds.route(credited.changes)):
        verdict["credited_accuracy"] = record["accuracy"]
    return verdict


def _settled(rebuilds: Rebuilds) -> Credited | None:
    """An earlier run's answer, if today's limits and constraints allow its route."""
    if (stored := rebuilds.stored["credited"]) is not None:
        with suppress(UnusableError, SpentError):
            rebuilds.record(rebuilds.route(changes := frozenset(stored.items())))
            return Credited(changes, frozenset())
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
