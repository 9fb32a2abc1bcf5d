"""Which routes deserve a fresh timing, and so which engines are worth their disk space."""

import math
from collections.abc import Iterable, Sequence

from routetune.measure.sampling import relative_noise
from routetune.study.trials import Trial

_FEWEST, _MOST = 3, 16
_MOST_OF_GAIN = 2 / 3
_SPARE = 2  # engines kept in case the accuracy threshold changes, on either side of it


def finalists(trials: Iterable[Trial], default: Trial, planned: int) -> list[Trial]:
    """The best few and, the larger the search, the more of those that noise cannot tell apart."""
    candidates = _distinct(trial for trial in trials if trial.eligible)
    candidates = [trial for trial in candidates if not _same(trial, default)]
    noise = default.noise or 0.0
    if len(candidates) >= 20:  # the default's few repeats may understate it by luck
        spread = relative_noise([_ms(trial) for trial in candidates[:300]]) or 0.0
        noise = max(noise, min(spread, 2 * noise))
    # A change has to earn its place, so of two routes that tie the shorter ranks first.
    price = max(noise / 4, 1e-4)
    ranked = sorted(
        (trial for trial in candidates if math.log(_ms(trial) / _ms(default)) < 2 * noise),
        key=lambda trial: (math.log(_ms(trial)) + price * len(trial.route.changes), trial.route.id),
    )
    if not ranked:
        return []
    fastest = min(ranked, key=_ms)
    close = [trial for trial in ranked if math.log(_ms(trial) / _ms(fastest)) < 4 * noise]
    # A passing load can hide that the plainest route with most of the gain has all of it.
    most = _ms(fastest) ** _MOST_OF_GAIN * _ms(default) ** (1 - _MOST_OF_GAIN)
    enough = (trial for trial in ranked if _ms(trial) <= most)
    plainest = min(enough, key=lambda trial: len(trial.route.changes), default=fastest)
    chosen = [*ranked[:_FEWEST], fastest, plainest, *close[: min(_MOST, math.isqrt(planned) + 1)]]
    return list({trial.route: trial for trial in chosen}.values())


def spares(trials: Sequence[Trial], default: Trial) -> list[Trial]:
    """Those that would win after a likely change of settings, so that it needs no build."""
    faster = sorted(
        (trial for trial in _distinct(trials) if trial.time_ms and _ms(trial) < _ms(default)),
        key=_ms,
    )
    singles = [
        t for t in faster if t.eligible and len(t.route.changes - default.route.changes) == 1
    ]
    front: list[Trial] = []  # each is slower than the one before, and clearly more accurate
    for trial in faster:
        if trial.loss is None or trial.record["accuracy"]["fault"]:
            continue
        if not front or trial.loss < 0.8 * (front[-1].loss or 0):
            front.append(trial)
    looser = [trial for trial in front if not trial.eligible][-_SPARE:]
    tighter = [trial for trial in front if trial.eligible][1:][-_SPARE:]
    return [*singles[:1], *looser, *tighter]


def _distinct(trials: Iterable[Trial]) -> list[Trial]:
    """Of the routes that give one engine, the one with the fewest changes."""
    simplest: dict[str, Trial] = {}
    for trial in sorted(trials, key=lambda trial: (len(trial.route.changes), trial.route.id)):
        simplest.setdefault(trial.fingerprint or trial.route.id, trial)
    return list(simplest.values())


def _same(trial: Trial, default: Trial) -> bool:
    twin = trial.fingerprint is not None and trial.fingerprint == default.fingerprint
    return twin or trial.route == default.route


def _ms(trial: Trial) -> float:
    assert trial.time_ms is not None
    return trial.time_ms
