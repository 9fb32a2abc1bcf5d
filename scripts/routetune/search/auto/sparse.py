"""A model of log time in which few changes matter, and a few of those interact."""

import numpy as np
from scipy.special import ndtr

from routetune.search.auto.grid import Features, Floats, Ints
from routetune.search.auto.noise import TYPICAL_NOISE, Noise
from routetune.search.auto.prior import Prior
from routetune.search.auto.regression import GAINS, LOSSES, MEANS, VARIANCES, Chains, evidence
from routetune.search.auto.trials import Trials

_CHAINS = 4
_COOLING, _WARM_UP, _SWEEPS = 10, 3, 14
_UNDRAWN = 0.05  # the weight of what is too rare for the draws to show
_LARGE_GAIN = 0.05  # in log time
_LIKELY_PAIRS, _SCREENED_PAIRS = 30, 12


class Sparse:
    """Learns from the trials how many changes help and hurt, by how much, and the noise.

    `mean` and `covariance` describe the coefficients of `features`, and `draws` samples them.
    """

    def __init__(
        self,
        trials: Trials,
        rng: np.random.Generator,
        effort: int = 1,
        pairs: bool = True,
        anchored: bool = True,
    ) -> None:
        self.trials, self.grid, self._rng = trials, trials.grid, rng
        self.features = Features(self.grid, trials.origin)
        self._prior = Prior(trials, self.features)
        self._chains = Chains(_CHAINS, rng)
        self._offset = float(np.median(trials.times))
        self._targets = trials.times[trials.original] - self._offset
        self._noise = Noise(trials, _CHAINS, rng)

        # Chains that start with the noise too high take up the large effects first.
        spread = max(float(self._targets.std()) / 2, TYPICAL_NOISE)
        self._sample(np.geomspace(spread, TYPICAL_NOISE / 2, _COOLING))
        self._sample(np.zeros(_WARM_UP * effort))
        if pairs:
            # Hints are of the effects at the origin.
            if anchored and not self.grid.few and not trials.guided:
                self.features.anchor = self._anchor()
            self._add_pairs()
            self._sample(np.zeros(_WARM_UP * effort))
        self._sample(np.zeros(_SWEEPS * effort))

    def predict(self, points: Ints) -> Floats:
        return np.asarray(self.features.table(points) @ self.mean + self._offset)

    def noise_at(self, times: Floats) -> Floats:
        """How far a timing lies from the model, where a route is this slow."""
        return self.noise * np.sqrt(self._noise.factors(times, self.interplay))

    def variance(self, contrasts: Floats) -> Floats:
        """The variance of each contrast, which is a difference between two points' features."""
        return np.asarray(((contrasts @ self.covariance) * contrasts).sum(axis=1).clip(1e-12))

    def expected_gain(self, contrasts: Floats) -> Floats:
        """The mean of max(0, -contrast)."""
        termwise = np.maximum(contrasts, 0) @ self._below + np.maximum(-contrasts, 0) @ self._above
        # That is exact for one term. For more it is a bound, and loose where they cancel.
        drawn = np.maximum(-contrasts @ self.draws.T, 0).mean(axis=1)
        jointly = np.minimum(termwise, drawn + termwise * _UNDRAWN)
        return np.asarray(np.where(np.abs(contrasts).sum(axis=1) > 1, jointly, termwise))

    def inert(self, contrasts: Floats) -> Floats:
        """The chance that each contrast is exactly zero."""
        zero = np.maximum(1 - self.chance.sum(axis=0), 1e-12)
        return np.asarray(np.exp(np.abs(contrasts) @ np.log(zero)))

    def _sample(self, least_noises: Floats) -> None:
        """Runs a sweep for each floor on the noise, and describes the posterior from them."""
        chains, rng = self._chains, self._rng
        self._table = table = self.features.table(self.trials.points[self.trials.original])
        chains.observe(table, self._targets)
        rows, width = np.arange(_CHAINS)[:, None], table.shape[1]
        means, draws, noises, cavities, priors = [], [], [], [], []
        within = np.zeros((width + 1, width + 1))
        for least in least_noises:
            odds = self._prior.odds(chains.columns, chains.slabs, rng)
            weights = self._noise.precisions(least)
            chains.settle(weights)
            chains.sweep(odds)
            chains.settle(weights)
            cavities.append(chains.cavities())
            priors.append(odds)
            for columns, covariance in zip(chains.columns, chains.covariance, strict=True):
                within[np.ix_(columns, columns)] += covariance
            mean, draw = np.zeros((2, _CHAINS, width + 1))
            mean[rows, chains.columns] = chains.mean
            draw[rows, chains.columns] = chains.mean + _normal(chains.covariance, rng)
            means.append(mean[:, :-1])
            draws.append(draw[:, :-1])
            self._noise.draw(self._targets - draws[-1] @ table.T, least)
            noises.append([self._noise.least, self._noise.interplay])

        self.draws, centres = np.vstack(draws), np.vstack(means)
        self.noise, self.interplay = map(float, np.median(noises, axis=(0, 2)))
        self.mean: Floats = centres.mean(axis=0)
        centres -= self.mean
        self.covariance: Floats = (centres.T @ centres + within[:-1, :-1]) / len(centres)
        precision, pull = (np.vstack(part) for part in zip(*cavities, strict=True))
        self._describe(precision, pull, np.vstack(priors))

    def _describe(self, precision: Floats, pull: Floats, odds: Floats) -> None:
        """Averages each coefficient's exact conditionals, which shows even the rarest chances."""
        weights = np.log(odds + 1e-300) + evidence(precision, pull).transpose(1, 0, 2)
        top = np.maximum(weights.max(axis=1, keepdims=True), 0)
        weights = np.exp(np.maximum(weights - top, -60))
        chances = weights / (weights.sum(axis=1, keepdims=True) + np.exp(-top)) / len(weights)
        variances = 1 / (precision[:, None] + 1 / VARIANCES[:, None])
        means = (pull[:, None] + (MEANS / VARIANCES)[:, None]) * variances
        self.chance: Floats = chances.sum(axis=0)
        slab_means = (chances * means).sum(axis=0) / self.chance
        squares = (chances * (variances + means**2)).sum(axis=0) / self.chance
        deviations = np.sqrt(np.maximum(squares - slab_means**2, 1e-12))

        above = self.chance * mean_above_zero(slab_means, deviations)
        mean = (self.chance * slab_means).sum(axis=0)
        self._above = above.sum(axis=0)
        self._below = np.maximum(self._above - mean, 0)
        unseen = (self.chance * squares).sum(axis=0) - mean**2 - np.diag(self.covariance)
        self.covariance += np.diag(np.maximum(unseen, 0))

    def _anchor(self) -> Ints:
        """What the latest trials were built around, with the fastest one's large gains."""
        trials, table = self.trials, self.features.table
        fastest = trials.points[np.argmin(trials.times)]
        undone = table(self.grid.neighbours(fastest)[trials.origin]) - table(fastest[None])
        return np.where(undone @ self.mean > _LARGE_GAIN, fastest, trials.recent)

    def _add_pairs(self) -> None:
        """Adds the likeliest interactions, and those that would best explain the residuals."""
        helps, hurts = (self.chance[side, 1:].sum(axis=0) for side in (GAINS, LOSSES))
        features = self.features
        anchored = features.held(features.anchor[None])[0]
        chance = self._prior.interactions(helps, hurts)
        held = self._table[:, 1 : 1 + features.singles] - anchored
        weights = self.noise_at(self._targets + self._offset) ** -2
        residuals = (self._targets - self._table @ self.mean) * weights
        fit = ((held.T * residuals) @ held) ** 2 / ((held.T**2 * weights) @ held**2 + 1e-9)
        chosen = np.zeros(chance.shape, dtype=bool)
        screened = np.where(chance > 0, np.log(chance + 1e-300) + fit, -np.inf)
        for score, count in ((chance, _LIKELY_PAIRS), (screened, _SCREENED_PAIRS)):
            chosen.flat[np.argpartition(-score.ravel(), min(count, score.size - 1))[:count]] = True
        for pair in self.trials.hints.pairs if self.trials.hints else ():
            chosen[pair] = True
        chosen &= chance > 0
        self.features.pairs, self._prior.pair_chances = np.argwhere(chosen), chance[chosen]


def mean_above_zero(mean: Floats, deviation: Floats) -> Floats:
    """The mean of max(0, x) for a normal x."""
    z = mean / deviation
    return np.asarray(mean * ndtr(z) + deviation * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))


def _normal(covariances: Floats, rng: np.random.Generator) -> Floats:
    count, size, _ = covariances.shape
    symmetric = (covariances + covariances.transpose(0, 2, 1)) / 2
    factors = np.linalg.cholesky(symmetric + 1e-10 * np.eye(size))
    return np.asarray((factors @ rng.standard_normal((count, size, 1)))[:, :, 0])
