"""Bayesian linear regression in which most coefficients are exactly zero.

The prior of a coefficient is a spike at zero and a ladder of normal slabs on either side of it.
Expectation propagation stands a normal "site" in for each prior, which gives a joint normal
posterior as well as a mixture for each coefficient.
"""

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri

from routetune.search.auto.grid import Floats

# In log time: from a change that is barely worth having to one that triples the time.
SIZES = 0.012 * 3.0 ** np.arange(5)
MEANS = np.concatenate([[0.0], -SIZES, SIZES])
VARIANCES = (MEANS / 2) ** 2
GAINS, LOSSES = slice(1, 1 + len(SIZES)), slice(1 + len(SIZES), None)

_STEP = 0.5  # larger steps make correlated coefficients oscillate
_WIDEST_SITE, _NARROWEST_SITE = 4.0, 1e-10
_LEAST_PRECISION = 0.02


class Regression:
    """Column 0 is the intercept, whose prior is normal and wide."""

    def __init__(self, columns: Floats, targets: Floats, prior: Floats) -> None:
        self._columns, self._targets = columns[:, :1], targets
        self._site_mean, self._site_variance = np.zeros(1), np.array([_WIDEST_SITE])
        self.extend(columns[:, 1:], prior)

    def extend(self, columns: Floats, prior: Floats) -> None:
        """Adds columns, with the prior chance of each slab for each."""
        mean = prior @ MEANS
        variance = np.maximum(prior @ (VARIANCES + MEANS**2) - mean**2, _NARROWEST_SITE)
        self._columns = np.hstack([self._columns, columns])
        self._site_mean = np.concatenate([self._site_mean, mean])
        self._site_variance = np.concatenate([self._site_variance, variance])

    def step(self, prior: Floats, noise: Floats) -> None:
        """Moves every site towards agreement with its prior, given the variance of each target."""
        precision, pull = self._cavities(noise)
        precision, pull = precision[1:, None], pull[1:, None]
        spread = 1 + VARIANCES * precision
        fit = (pull**2 * VARIANCES + 2 * pull * MEANS - precision * MEANS**2) / spread
        odds = np.log(prior + 1e-300) + (fit - np.log(spread)) / 2
        chance = np.exp(odds - odds.max(axis=1, keepdims=True))
        self.chance: Floats = chance / chance.sum(axis=1, keepdims=True)
        self.slab_means: Floats = (MEANS + VARIANCES * pull) / spread
        self.slab_variances: Floats = VARIANCES / spread

        mean = (self.chance * self.slab_means).sum(axis=1)
        squares = self.slab_variances + (self.slab_means - mean[:, None]) ** 2
        variance = (self.chance * squares).sum(axis=1)
        precision, pull = precision[:, 0], pull[:, 0]
        old_variance = 1 / (precision + 1 / self._site_variance[1:])
        old_mean = (pull + self._site_mean[1:] / self._site_variance[1:]) * old_variance
        mean = old_mean + _STEP * (mean - old_mean)
        variance = old_variance + _STEP * (variance - old_variance)
        least = np.maximum(1 / _WIDEST_SITE, _LEAST_PRECISION * precision)
        site = np.clip(1 / variance - precision, least, 1 / _NARROWEST_SITE)
        self._site_variance[1:] = 1 / site
        self._site_mean[1:] = (mean * (precision + site) - pull) / site

    def posterior(self, noise: Floats) -> tuple[Floats, Floats]:
        """The mean and covariance of the coefficients."""
        self._cavities(noise)
        scaled = self._whitened * self._site_variance
        return self._mean, np.diag(self._site_variance) - scaled.T @ scaled

    def _cavities(self, noise: Floats) -> tuple[Floats, Floats]:
        """What the data and the other sites say of each coefficient: precision, and mean times it.

        Also notes each target's residual, and the share of its noise that the fit leaves in that.
        """
        columns, variance = self._columns, self._site_variance
        scaled = columns * np.sqrt(variance)
        covariance = scaled @ scaled.T
        covariance[np.diag_indices_from(covariance)] += noise
        factor = cholesky(covariance, lower=True, check_finite=False, overwrite_a=True)
        inverse = dtrtri(factor, lower=True)[0]
        self._whitened = inverse @ columns
        weights = inverse.T @ (inverse @ (self._targets - columns @ self._site_mean))
        self.residuals: Floats = weights * noise
        self.freedom: Floats = np.einsum("ij,ij->j", inverse, inverse) * noise

        precision = np.einsum("ij,ij->j", self._whitened, self._whitened)
        pull = columns.T @ weights
        self._mean: Floats = self._site_mean + variance * pull
        rest = np.maximum(1 - variance * precision, 1e-12)
        return precision / rest, (pull + precision * self._site_mean) / rest
