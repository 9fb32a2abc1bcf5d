"""Where builds vary, builds the winning route a few more times and keeps the fastest engine."""

import math
from contextlib import suppress
from statistics import fmean

from routetune.errors import ConfigError, RouteError
from routetune.execution.remote import RemoteBackend
from routetune.measure.rebuilding import SpentError, UnusableError
from routetune.measure.spread import Spread
from routetune.measure.verdict import LEAST_GAIN, Finalist, decide
from routetune.study.confirming import held_out_accuracy
from routetune.study.documents import VerdictRecord
from routetune.study.leases import Leases
from routetune.study.rebuilds import Rebuilds
from routetune.study.retiming import Retimer
from routetune.study.store import files_in
from routetune.study.study import Study
from routetune.study.trials import Trial
from routetune.study.verdicts import keeps_each_shape

_FEWEST, _MOST = 2, 5  # new builds: to see the spread, and to gain from it
_LUCKY = 1.5  # deviations below the mean, which about one build in fifteen reaches
_CLEARLY = 1.4  # times the noise of a timing
_ENOUGH_FREEDOM = 3


def timing_noise(verdict: VerdictRecord) -> Spread:
    """Of one timing of one engine."""
    series = (*verdict["race_ms"].values(), *verdict["duel_ms"].values())
    return Spread.within([math.log(ms) for ms in times] for times in series)


def draw(
    study: Study,
    backend: RemoteBackend,
    rebuilds: Rebuilds,
    winner: Trial,
    in_search: Spread,
    noise: Spread,
) -> bool:
    """Says whether a new build has taken the winning engine's place in the store."""
    # Another user of the store may be timing that engine just now.
    if rebuilds.stored["drawn"] or winner.route.id in Leases(study.store, study.home).of_others():
        return False
    changes = winner.route.changes - study.space.baseline.changes
    with suppress(SpentError, UnusableError):
        while _is_worth_a_build(list(rebuilds.taken(changes)), rebuilds.spread(), in_search, noise):
            rebuilds.take(changes)
    rebuilds.stored["drawn"] = not rebuilds.spent
    return _replace(study, backend, rebuilds, winner)


def _is_worth_a_build(
    samples: list[float], again: Spread, in_search: Spread, noise: Spread
) -> bool:
    def is_flat(spread: Spread) -> bool:
        return spread.beyond(noise) < LEAST_GAIN or spread.deviation < _CLEARLY * noise.deviation

    if any(one.freedom >= _ENOUGH_FREEDOM and is_flat(one) for one in (in_search, again)):
        return False
    if len(samples) < _FEWEST:  # a first one that repeats the winner's time shows no luck at all
        return not samples or abs(samples[0]) > LEAST_GAIN / 50
    lucky = fmean(samples) - _LUCKY * again.beyond(noise)
    return len(samples) < _MOST and lucky < min(0, *samples) - LEAST_GAIN / 2


def _replace(study: Study, backend: RemoteBackend, rebuilds: Rebuilds, winner: Trial) -> bool:
    """The fastest new build was picked by its timing, so it has to win a paired test as well."""
    if not rebuilds.fastest or rebuilds.fastest[0] > -LEAST_GAIN:
        return False
    (_, folder, record), store, route = rebuilds.fastest, study.store, winner.route
    timer = Retimer(study, backend, {"old": store.engine(route.id), "new": folder}, "old")
    duel = decide("old", {"new": Finalist(route.changes, 1.0)}, timer)
    if duel.winner == "old" or timer.busy or not keeps_each_shape(study, timer, "old", "new"):
        return False
    accuracy, files = record["accuracy"], files_in(folder)
    if study.workload.confirms:
        try:
            accuracy = held_out_accuracy(study, backend, route, folder)
        except (ConfigError, RouteError):
            return False
        if not accuracy["complete"] or study.judge().breach(route, accuracy):
            return False
    study.check_unchanged()
    shift = math.log(duel.baseline_ms / duel.best_ms)
    for entry in rebuilds.stored["routes"].values():
        entry["samples"] = [sample + shift for sample in entry["samples"]]
    rebuilds.stored["replaced"] = True
    rebuilds.save(files)
    store.add_engine(route.id, folder, record["accuracy"], stale=store.manifest(route.id))
    # The search has acted on the trial's timing, so that stays. The rest is the new engine's.
    if stored := store.trials.read(route.id):
        del record["timing"]
        store.trials.write(route.id, stored | record)
    if study.workload.confirms:
        store.confirmations.write(route.id, {"files": files, "accuracy": accuracy})
    return True
