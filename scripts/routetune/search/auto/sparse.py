"""A model of log time in which few changes matter, and a few of those interact."""

import numpy as np
from scipy.special import ndtr

from routetune.search.auto.features import Features
from routetune.search.auto.grid import Floats, Ints
from routetune.search.auto.regression import GAINS, LOSSES, MEANS, Regression
from routetune.search.auto.trials import Trials

# Pseudo-counts of changes. The counts in the data soon outweigh them.
_PRIOR_GAINS, _PRIOR_LOSSES, _PRIOR_INERT = 1.5, 2.0, 25.0
_PRIOR_SIZES = np.array([0.28, 0.32, 0.24, 0.12, 0.04])
_SIZE_COUNTS = 4.0
_SIBLING_COUNTS = 4.0

TYPICAL_NOISE = 0.015  # counts as one observation
_OUTLIER_FREEDOM = 8.0  # of the Student's t distribution that residuals follow
_COPY_VARIANCE = 1e-6

_IDLE_ODDS = 0.05
_SAME_ENGINE_ODDS = 0.002

_PARENTS = 10
_PAIR_CHANCE = 0.2  # that two changes which both help also interact
_LOSS_AS_PARENT = 0.15
_SCREENED_PAIRS = 15
_SINGLE_STEPS, _PAIR_STEPS = 25, 25


class Sparse:
    """Learns from the trials how many changes help and hurt, by how much, and the noise."""

    def __init__(self, trials: Trials) -> None:
        self.trials, self.grid = trials, trials.grid
        self.features = features = Features(self.grid, trials.origin)
        self.offset = float(np.median(trials.times))
        table = features.table(trials.points[trials.original])
        self._errors = trials.errors[trials.original]
        self._trust = np.ones(len(table))
        self.noise = TYPICAL_NOISE
        self._odds = self._prior_odds()
        self._pair_chance = np.zeros(0)
        self._learn_rates(None)

        targets = trials.times[trials.original] - self.offset
        self.fit = Regression(table, targets, self._prior())
        self._iterate(_SINGLE_STEPS)
        features.pairs, self._pair_chance = self._likely_pairs(table[:, 1:])
        paired = features.table(trials.points[trials.original])[:, 1 + features.singles :]
        self.fit.extend(paired, self._prior()[features.singles :])
        self._iterate(_PAIR_STEPS)
        self.mean, self.covariance = self.fit.posterior(self._variances())

    def predict(self, points: Ints) -> Floats:
        return self.features.table(points) @ self.mean + self.offset

    def variance(self, contrasts: Floats) -> Floats:
        """The variance of each row of weights on the features."""
        return np.maximum(((contrasts @ self.covariance) * contrasts).sum(axis=1), 1e-12)

    def expected_gain(self, contrasts: Floats) -> Floats:
        """The mean of max(0, -difference), for differences between the features of two points."""
        fit, terms = self.fit, contrasts[:, 1:]
        deviations = np.sqrt(fit.slab_variances + 1e-18)
        below = (fit.chance * mean_above_zero(-fit.slab_means, deviations)).sum(axis=1)
        above = (fit.chance * mean_above_zero(fit.slab_means, deviations)).sum(axis=1)
        # Exact for one term. For more it is a bound, which is loose where they cancel.
        termwise = np.maximum(terms, 0) @ below + np.maximum(-terms, 0) @ above
        jointly = mean_above_zero(-contrasts @ self.mean, np.sqrt(self.variance(contrasts)))
        return np.where(np.abs(terms).sum(axis=1) > 1, np.minimum(termwise, jointly), termwise)

    def inert(self, contrasts: Floats) -> Floats:
        """The chance that each difference is exactly zero."""
        return np.exp(np.abs(contrasts[:, 1:]) @ np.log(self.fit.chance[:, 0] + 1e-12))

    def _iterate(self, steps: int) -> None:
        for _ in range(steps):
            self.fit.step(self._prior(), self._variances())
            self._learn_rates(self.fit.chance[: self.features.singles])
            self._learn_noise()

    def _variances(self) -> Floats:
        return np.maximum(self.noise, self._errors) ** 2 / self._trust

    def _learn_noise(self) -> None:
        residuals, freedom = self.fit.residuals, self.fit.freedom
        expected = residuals**2 + (1 - freedom) * self._variances()
        squares = (self._trust * residuals**2).sum() + TYPICAL_NOISE**2
        self.noise = float(np.sqrt(squares / (freedom.sum() + 1)))
        surprise = expected / np.maximum(self.noise, self._errors) ** 2
        self._trust = (_OUTLIER_FREEDOM + 1) / (_OUTLIER_FREEDOM + surprise)

    def _prior_odds(self) -> Floats:
        """How likely each single feature is to matter, beside an ordinary one."""
        features, trials = self.features, self.trials
        siblings = np.bincount(features.knob)[features.knob]
        odds = np.where(self.grid.idle[features.knob], _IDLE_ODDS, 1.0) / np.sqrt(siblings)
        shown = np.ones(features.singles)
        base = trials.times[trials.rows(trials.origin)].mean()
        for plain, other in trials.twins():
            first, second = features.table(np.stack([plain, other]))[:, 1:]
            # A slow engine may owe its slowness to a change that switches the others off.
            slowness = trials.times[trials.rows(plain)].mean() - base
            masked = np.clip(slowness / (4 * TYPICAL_NOISE), 0, 1) ** 2
            shown = np.minimum(shown, np.where(first != second, _SAME_ENGINE_ODDS + masked, 1))
        return np.asarray(odds * shown)

    def _learn_rates(self, chance: Floats | None) -> None:
        counts = np.zeros(len(MEANS)) if chance is None else chance.sum(axis=0)
        total = 0.0 if chance is None else self._odds.sum()
        total += _PRIOR_GAINS + _PRIOR_LOSSES + min(_PRIOR_INERT, self._odds.sum())
        slabs = np.zeros(len(MEANS))
        for side, pseudo in ((GAINS, _PRIOR_GAINS), (LOSSES, _PRIOR_LOSSES)):
            sizes = counts[side] + _SIZE_COUNTS * _PRIOR_SIZES
            slabs[side] = (counts[side].sum() + pseudo) * sizes / sizes.sum()
        self._slabs = slabs / slabs.sum()
        self._active = slabs.sum() / total * self._odds
        if chance is not None:
            # Where some values of a knob matter, so may the rest.
            knob, active = self.features.knob, 1 - chance[:, 0]
            others = np.bincount(knob, active)[knob] - active
            self._active = (_SIBLING_COUNTS * self._active + others * (self._odds > 0.01)) / (
                _SIBLING_COUNTS + np.bincount(knob)[knob] - 1
            )

    def _prior(self) -> Floats:
        sizes = self._slabs[GAINS] + self._slabs[LOSSES]
        either_sign = np.concatenate([[0], sizes, sizes]) / 2
        singles = np.outer(np.minimum(self._active, 0.9), self._slabs)
        prior = np.vstack([singles, np.outer(self._pair_chance, either_sign)])
        prior[:, 0] = 1 - prior.sum(axis=1)
        return prior

    def _likely_pairs(self, table: Floats) -> tuple[Ints, Floats]:
        """Pairs of changes that matter, and pairs that would explain the residuals."""
        chance, knob = self.fit.chance, self.features.knob
        parent = chance[:, GAINS].sum(axis=1) + _LOSS_AS_PARENT * chance[:, LOSSES].sum(axis=1)
        weight = parent + self._odds / max(self._odds.sum(), 1.0) * 2
        prior = np.minimum(_PAIR_CHANCE * np.outer(weight, weight), _PAIR_CHANCE)
        possible = np.triu(knob[:, None] != knob)

        variances = self._variances()
        pull = (table.T * (self.fit.residuals / variances)) @ table
        precision = (table.T * (self.fit.freedom / variances)) @ table
        score = np.where(possible, np.log(prior) + pull**2 / (2 * precision + 1e-9), -np.inf)
        chosen = np.zeros_like(possible)
        chosen.flat[np.argsort(-score, axis=None, kind="stable")[:_SCREENED_PAIRS]] = True
        parents = np.argsort(-weight, kind="stable")[:_PARENTS]
        chosen[np.ix_(parents, parents)] = True
        chosen &= possible
        return np.argwhere(chosen), prior[chosen]


def mean_above_zero(mean: Floats, deviation: Floats) -> Floats:
    """The mean of max(0, x) for a normal x."""
    z = mean / deviation
    return np.asarray(mean * ndtr(z) + deviation * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
