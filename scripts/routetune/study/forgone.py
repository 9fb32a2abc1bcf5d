"""The fastest route that a limit kept from winning, which tells what a looser one would gain."""

from collections.abc import Iterable

from routetune.report.records import Forgone
from routetune.space.precision import SCREEN
from routetune.space.space import Space
from routetune.study.trials import Trial

_NOTABLE = 0.01  # the least gain that is worth telling of


def forgone(
    space: Space, trials: Iterable[Trial], default: Trial, winner: Trial, min_gain: float | None
) -> Forgone | None:
    """Its speedup is the search's own figure, since the verdict has not timed it."""
    if not (default.time_ms and winner.time_ms):
        return None
    bar = winner.time_ms / (1 + max(2 * (default.noise or 0), _NOTABLE))
    faster = [
        (default.time_ms / trial.time_ms, trial)
        for trial in trials
        if trial.time_ms and trial.time_ms < bar and trial is not default
        if SCREEN not in trial.route.as_dict() and not (trial.busy and trial.status == "ok")
    ]
    too_little = 1 + (min_gain or 0) if winner is default else 0
    barred = [(speedup, t) for speedup, t in faster if not t.eligible or speedup <= too_little]
    if not barred:
        return None
    # A looser limit would not admit one whose outputs are plainly wrong.
    speedup, best = max(barred, key=lambda pair: (not _fault(pair[1]), pair[0]))
    return {
        "changes": space.changes(best.route),
        "speedup": speedup,
        "status": best.status,
        "reason": f"its gain is under min_gain of {min_gain}" if best.eligible else best.reason,
        "loss": None if _fault(best) else best.loss,
        "routes": len(barred),
    }


def _fault(trial: Trial) -> str | None:
    return trial.record["accuracy"]["fault"]
