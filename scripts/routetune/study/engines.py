"""Keeps the engines on disk down to the default's and the best few."""

from collections.abc import Iterable, Sequence

from routetune.study.finalists import finalists, spares
from routetune.study.leases import Leases
from routetune.study.study import Study
from routetune.study.trials import Judge, Trial

_BEST_FEW = 3
_EARLIER_VERDICTS = 3


def prune_in_passing(study: Study, judge: Judge, planned: int) -> None:
    """Jobs may do this side by side: each drops only engines that it has seen beaten."""
    ours = [
        route_id for route_id in study.store.engine_ids() if study.outputs.timing(route_id).exists()
    ]
    trials = [trial for route_id in ours if (trial := judge.trial(route_id))]
    if default := judge.trial(study.space.baseline.id):
        _remove(study, [trial.route.id for trial in trials], wanted(trials, default, planned))


def wanted(trials: Sequence[Trial], default: Trial, planned: int) -> list[Trial]:
    return [default, *finalists(trials, default, planned), *spares(trials, default)]


def prune_after_verdict(
    study: Study, trials: Sequence[Trial], default: Trial, planned: int
) -> None:
    kept = [default, *finalists(trials, default, planned)[:_BEST_FEW], *spares(trials, default)]
    Leases(study.store, study.home).renew(trial.route.id for trial in kept)
    _remove(study, study.store.engine_ids(), kept)


def _remove(study: Study, route_ids: Iterable[str], kept: Iterable[Trial]) -> None:
    if study.settings.keep_engines == "all":
        return
    store = study.store
    # With recent winners at hand, going back to earlier settings needs no build.
    stored = store.latest.read("latest")
    latest = stored["engines"][-_EARLIER_VERDICTS:] if stored else []
    spared = {trial.route.id for trial in kept}.union(
        *latest, Leases(store, study.home).of_others()
    )
    for route_id in route_ids:
        if route_id not in spared:
            store.remove_engine(route_id)
