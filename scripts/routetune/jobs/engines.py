"""Keeps the engines on disk down to the default's and the best few."""

from collections.abc import Iterable, Sequence

from routetune.jobs.run import Run
from routetune.study.finalists import finalists, spares
from routetune.study.trials import Judge, Trial

_BEST_FEW = 3
_EARLIER_VERDICTS = 3


def prune_in_passing(run: Run, judge: Judge, planned: int) -> None:
    """Jobs may do this side by side: each drops only engines that it has seen beaten."""
    ours = [route_id for route_id in run.store.engine_ids() if run.member(route_id).exists()]
    trials = [trial for route_id in ours if (trial := judge.trial(route_id))]
    if default := judge.trial(run.space.baseline.id):
        _remove(run, [trial.route.id for trial in trials], wanted(trials, default, planned))


def wanted(trials: Sequence[Trial], default: Trial, planned: int) -> list[Trial]:
    return [default, *finalists(trials, default, planned), *spares(trials, default)]


def prune_after_verdict(run: Run, trials: Sequence[Trial], default: Trial, planned: int) -> None:
    kept = [default, *finalists(trials, default, planned)[:_BEST_FEW], *spares(trials, default)]
    run.claims.stake(trial.route.id for trial in kept)
    _remove(run, run.store.engine_ids(), kept)


def _remove(run: Run, route_ids: Iterable[str], kept: Iterable[Trial]) -> None:
    if run.settings.keep_engines == "all":
        return
    store = run.store
    # With recent winners at hand, going back to earlier settings needs no build.
    latest = (store.read("verdicts", "latest") or {}).get("engines", [])[-_EARLIER_VERDICTS:]
    spared = {trial.route.id for trial in kept}.union(*latest, run.claims.of_others())
    for route_id in route_ids:
        if route_id not in spared:
            store.remove_engine(route_id)
