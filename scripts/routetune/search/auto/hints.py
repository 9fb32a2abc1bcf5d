"""Turns the lessons of earlier studies into a prior, as far as the trials bear them out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from routetune.search.auto.grid import FeatureKey, Features, Floats
from routetune.search.auto.noise import TYPICAL_NOISE
from routetune.search.auto.regression import GAINS, LOSSES, MEANS, SIZES, VARIANCES

if TYPE_CHECKING:
    from routetune.search.auto.trials import Trials

_TRUST = 0.9  # before any trial, that some earlier study is like this one
# What becomes of an effect. A gain is a fine balance, and so turns into a loss more often than a
# loss does into a gain. One that keeps its sign may move to the next size.
_GAIN_TURNS, _LOSS_TURNS, _FADES, _RESIZES = 0.15, 0.01, 0.05, 0.1
_STAYS_FATAL = 0.95
_NEW = 0.12  # how often a change that did nothing now acts, beside one of which nothing is known
# With no hints: the chance of each slab, and of being fatal. They serve to judge the hints.
_UNKNOWN = np.outer([0.03, 0.06], [0.35, 0.35, 0.22, 0.08]).ravel()
_UNKNOWN_FATAL = 0.02
_FREEDOM = 4  # of the t distribution, since the effects behind a time are few and may be large


@dataclass(frozen=True)
class Lesson:
    """The chance of each slab for single features and for pairs, and that a level is fatal."""

    effects: dict[FeatureKey, Floats]
    pairs: dict[tuple[FeatureKey, FeatureKey], Floats]
    fatal: dict[tuple[str, str], float]


class Hints:
    """The chances that the lessons give, weighted by the trust in each.

    To those add the chances of a search without hints, times `novelty`.
    """

    def __init__(self, lessons: Sequence[Lesson], trials: "Trials") -> None:
        features, levels = Features(trials.grid, trials.origin), trials.grid.levels
        keys, nothing = features.keys, np.zeros(len(MEANS))
        effects = np.array([[one.effects.get(key, nothing) for key in keys] for one in lessons])
        effects = effects @ _fate()
        novelty = np.array([[_NEW if key in one.effects else 1 for key in keys] for one in lessons])
        fatal = np.array([[one.fatal.get(level, 0) for level in levels] for one in lessons])
        fatal = fatal * _STAYS_FATAL
        untried = np.array([[_NEW if key in one.fatal else 1 for key in levels] for one in lessons])

        fits = [
            _fit(trials, features, chances + np.outer(new, _UNKNOWN))
            + _fit_of_failures(trials, fails + unseen * _UNKNOWN_FATAL)
            for chances, new, fails, unseen in zip(
                [*effects, 0],
                [*novelty, np.ones(len(keys))],
                [*fatal, 0],
                [*untried, np.ones(len(levels))],
                strict=True,
            )
        ]
        odds = [*[_TRUST / len(lessons)] * len(lessons), 1 - _TRUST]
        *trusts, doubt = softmax(fits + np.log(odds))
        self.trust = float(1 - doubt)
        self.effects: Floats = np.tensordot(trusts, effects, 1).T  # by slab and single feature
        self.novelty: Floats = trusts @ novelty + doubt
        self.fatal: Floats = trusts @ fatal  # by level
        self.fatal_novelty: Floats = trusts @ untried + doubt
        self.pairs: dict[tuple[int, int], Floats] = {}
        number = {key: feature for feature, key in enumerate(keys)}
        for lesson, trust in zip(lessons, trusts, strict=True):
            for (first, second), chances in lesson.pairs.items():
                if first in number and second in number:
                    low, high = sorted((number[first], number[second]))
                    pair = self.pairs.get((low, high), nothing)
                    self.pairs[low, high] = pair + trust * chances @ _fate()


def _fate() -> Floats:
    """The chance that an effect of each slab is now in each slab."""
    sizes = _RESIZES * (np.eye(len(SIZES), k=1) + np.eye(len(SIZES), k=-1))
    sizes += np.diag(1 - sizes.sum(axis=1))
    fate = np.zeros((len(MEANS), len(MEANS)))
    for side, other, turns in ((GAINS, LOSSES, _GAIN_TURNS), (LOSSES, GAINS, _LOSS_TURNS)):
        fate[side, side], fate[side, other] = (1 - turns - _FADES) * sizes, turns * sizes
    return fate


def _fit(trials: "Trials", features: Features, chances: Floats) -> float:
    """The log likelihood of the times, going by the mean and variance of each effect."""
    times = trials.times[trials.original]
    if len(times) < 2:
        return 0.0
    held = features.held(trials.points[trials.original]).astype(float)
    means = chances @ MEANS
    variances = chances @ (VARIANCES + MEANS**2) - means**2
    noises = np.maximum(trials.errors[trials.original], TYPICAL_NOISE) ** 2
    factor = np.linalg.cholesky(1 + (held * variances) @ held.T + np.diag(noises))
    # Each is a timing's surprise, given those before it.
    misses = np.linalg.solve(factor, times - times[0] - held @ means)
    surprise = (_FREEDOM + 1) / 2 * np.log1p(misses**2 / (_FREEDOM - 2))
    return float(-surprise.sum() - np.log(np.diag(factor)).sum())


def _fit_of_failures(trials: "Trials", chances: Floats) -> float:
    """The log likelihood of which routes worked, taking the failures in turn."""
    chances = np.minimum(chances, 0.99)
    chances[trials.origin] = 0
    cleared = np.unique(trials.points)
    fit = np.log1p(-chances[cleared]).sum()
    chances[cleared] = 0
    for point in trials.failed:
        fails = max(1 - np.prod(1 - chances[point]), _UNKNOWN_FATAL)
        chances[point] /= fails
        fit += np.log(fails)
    return float(fit)
