"""A Gaussian process over the points of a grid, for knobs that interact freely."""

import numpy as np
import scipy  # which loads linalg and optimize on first use, and most plans use neither
from scipy.special import ndtr, ndtri

from routetune.search.auto.grid import Flags, Floats, Grid, Ints

_MOST_ROWS = 300  # the fit is cubic in them
_FIT_STEPS = 25

# The medians and log spreads of log-normal priors. The relevance is shared out among the knobs.
_RELEVANCE, _RELEVANCE_SPREAD = 1.2, 2.1
_NUGGET, _NUGGET_SPREAD = 0.015, 1.5
# A numeric knob's relevance, by what it is about two values that differs.
_ORDER, _IDENTITY, _POWER_OF_TWO = 4.0, 0.08, 0.6
_IDLE = 0.05

_BLUR, _LEAST_BLUR = 0.15, 0.01


class Process:
    """Models warped times with a squared-exponential kernel, and learns how far apart values are.

    The warp is a blurred rank. A rank keeps very slow routes from dominating the fit, and the blur
    keeps it from magnifying the noise among routes that are equally fast.
    """

    def __init__(self, grid: Grid, points: Ints, times: Floats, knobs: Flags) -> None:
        rows = _thinned(np.argsort(times, kind="stable"))
        self._points, self._times = points[rows], times[rows]
        blur = _BLUR * self._times.std() + _LEAST_BLUR
        warped = ndtri(ndtr((self._times[:, None] - self._times) / blur).mean(axis=1))
        self._targets = (warped - warped.mean()) / (warped.std() + 1e-9)

        self._grid = grid
        self._axes, self._group, shares = _embedding(grid, knobs)
        self._inputs = grid.one_hot(self._points) @ self._axes
        prior = np.log([*(shares * _RELEVANCE / knobs.sum()), 1.0, _NUGGET])
        spread = np.array([_RELEVANCE_SPREAD] * len(shares) + [1.0, _NUGGET_SPREAD])
        logs = scipy.optimize.minimize(
            self._loss,
            prior,
            args=(prior, spread),
            jac=True,
            method="L-BFGS-B",
            bounds=[(centre - 7, centre + 6) for centre in prior],
            options={"maxfun": _FIT_STEPS, "ftol": 1e-4},
        ).x
        self._scaled_axes = self._axes * np.exp(logs[:-2] / 2)[self._group]
        self._signal, self.nugget = float(np.exp(logs[-2])), float(np.exp(logs[-1]))
        self._inverse = _inverse_factor(self.kernel(self._points, self._points), self.nugget)
        self._whitened = self._inverse @ self._targets

    def kernel(self, first: Ints, second: Ints) -> Floats:
        a, b = (self._grid.one_hot(points) @ self._scaled_axes for points in (first, second))
        return self._signal * _similarity(a, b)

    def predict(self, points: Ints) -> tuple[Floats, Floats, Floats]:
        """Warped means and variances, and a factor of the covariance that the data explain."""
        explained = self.kernel(points, self._points) @ self._inverse.T
        variances = self._signal - np.einsum("ij,ij->i", explained, explained)
        return explained @ self._whitened, np.maximum(variances, 1e-12), explained

    def times(self, points: Ints) -> Floats:
        """The predicted log times, within the range of those seen."""
        return np.asarray(np.interp(self.predict(points)[0], self._targets, self._times))

    def _loss(self, logs: Floats, prior: Floats, spread: Floats) -> tuple[float, Floats]:
        """The negative log posterior of the hyperparameters, and its gradient."""
        signal, nugget = np.exp(logs[-2:])
        scaled = self._inputs * np.exp(logs[:-2] / 2)[self._group]
        kernel = signal * _similarity(scaled, scaled)
        factor = _inverse_factor(kernel, nugget)
        inverse = factor.T @ factor
        weights = inverse @ self._targets
        excess = inverse - np.outer(weights, weights)
        pull = excess * kernel
        axes = ((pull @ scaled) * scaled).sum(axis=0) - pull.sum(axis=1) @ scaled**2
        scales = [pull.sum() / 2, nugget * np.trace(excess) / 2]
        gradient = np.concatenate([np.bincount(self._group, axes), scales])
        z = (logs - prior) / spread
        loss = weights @ self._targets / 2 - np.log(np.diag(factor)).sum() + z @ z / 2
        return float(loss), gradient + z / spread


def _thinned(order: Ints) -> Ints:
    """The fastest rows, and an even sample of the rest."""
    if len(order) <= _MOST_ROWS:
        return order
    half = _MOST_ROWS // 2
    return np.concatenate([order[:half], order[np.linspace(half, len(order) - 1, half, dtype=int)]])


def _embedding(grid: Grid, knobs: Flags) -> tuple[Floats, Ints, Floats]:
    """Coordinates for each level, the group of each axis, and each group's prior relevance."""
    blocks, shares = [], []
    for knob in np.flatnonzero(knobs).tolist():
        numbers, identity = grid.numbers[knob], np.eye(grid.sizes[knob]) / np.sqrt(2)
        parts = [(identity, 1.0)]
        if numbers is not None and len(numbers) > 2:
            parts = [(identity, _IDENTITY), (grid.places[knob][:, None], _ORDER)]
            # Hardware favours powers of two, so those are alike in a list that has others too.
            powers = np.frexp(numbers)[0] == 0.5
            if 1 < powers.sum() < (numbers > 0).sum() - 1:
                parts.append((powers[:, None] * 1.0, _POWER_OF_TWO))
        for coordinates, share in parts:
            block = np.zeros((len(grid.levels), coordinates.shape[1]))
            block[grid.knob == knob] = coordinates
            blocks.append(block)
            shares.append(share * (_IDLE if grid.idle[knob] else 1))
    group = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return np.hstack(blocks), group, np.array(shares)


def _similarity(a: Floats, b: Floats) -> Floats:
    squared = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T
    return np.asarray(np.exp(-np.clip(squared, 0, 50)))


def _inverse_factor(kernel: Floats, nugget: float) -> Floats:
    factor = scipy.linalg.cholesky(
        kernel + nugget * np.eye(len(kernel)), lower=True, check_finite=False
    )
    return np.asarray(scipy.linalg.lapack.dtrtri(factor, lower=True)[0])
