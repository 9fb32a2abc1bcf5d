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
_FADES, _RESIZES = 0.05, 0.1  # the chance that an effect is gone, or has moved to the next size
# Hints give way to a study's own trials, so that no search ends on their word. They have lost this
# much of their weight after so many builds for each change, or after the least number.
_YIELD, _YIELD_BUILDS, _LEAST_YIELD_BUILDS = 0.75, 0.25, 48
_NEW = 0.12  # how often a change that did nothing now acts, beside one of which nothing is known
# With no hints: the chance of each slab, and of being fatal. They serve to judge the hints.
_UNKNOWN = np.outer([0.03, 0.06], [0.35, 0.35, 0.22, 0.08]).ravel()
_UNKNOWN_FATAL = 0.02
_FREEDOM = 4  # of the t distribution, since the effects behind a time are few and may be large


@dataclass(frozen=True)
class _Reading:
    """One way in which an earlier study may bear on this one."""

    odds: float
    gain_turns: float  # the chance that a gain is now a loss
    loss_turns: float
    stays_fatal: float


_READINGS = (
    # A gain is a fine balance, and so turns more often than a loss does.
    _Reading(0.98, gain_turns=0.15, loss_turns=0.01, stays_fatal=0.95),
    # The same changes matter, but what they did is no guide.
    _Reading(0.02, gain_turns=0.6, loss_turns=0.5, stays_fatal=0.3),
)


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
        fates = [_fate(reading) for reading in _READINGS for _ in lessons]
        readings = [reading for reading in _READINGS for _ in lessons]
        odds = [*(_TRUST * reading.odds / len(lessons) for reading in readings), 1 - _TRUST]
        lessons = [*lessons] * len(_READINGS)
        effects = np.array([[one.effects.get(key, nothing) for key in keys] for one in lessons])
        effects = effects @ np.array(fates)
        novelty = np.array([[_NEW if key in one.effects else 1 for key in keys] for one in lessons])
        fatal = np.array([[one.fatal.get(level, 0) for level in levels] for one in lessons])
        fatal = fatal * [[reading.stays_fatal] for reading in readings]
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
        enough = max(_YIELD_BUILDS * len(keys), _LEAST_YIELD_BUILDS)
        trusts = softmax(fits + np.log(odds))[:-1]
        trusts *= 1 - _YIELD * min(trials.builds / enough, 1) ** 4
        self.trust = float(trusts.sum())
        doubt = 1 - self.trust
        self.effects: Floats = np.tensordot(trusts, effects, 1).T  # by slab and single feature
        self.novelty: Floats = trusts @ novelty + doubt
        self.fatal: Floats = trusts @ fatal  # by level
        self.fatal_novelty: Floats = trusts @ untried + doubt
        self.pairs: dict[tuple[int, int], Floats] = {}
        number = {key: feature for feature, key in enumerate(keys)}
        for lesson, trust, fate in zip(lessons, trusts, fates, strict=True):
            for (first, second), chances in lesson.pairs.items():
                if first in number and second in number:
                    low, high = sorted((number[first], number[second]))
                    pair = self.pairs.get((low, high), nothing)
                    self.pairs[low, high] = pair + trust * chances @ fate


def _fate(reading: _Reading) -> Floats:
    """The chance that an effect of each slab is now in each slab."""
    sizes = _RESIZES * (np.eye(len(SIZES), k=1) + np.eye(len(SIZES), k=-1))
    sizes += np.diag(1 - sizes.sum(axis=1))
    fate = np.zeros((len(MEANS), len(MEANS)))
    sides = ((GAINS, LOSSES, reading.gain_turns), (LOSSES, GAINS, reading.loss_turns))
    for side, other, turns in sides:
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
