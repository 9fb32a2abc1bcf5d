"""A Gaussian process over the points of a grid, for spaces where most knobs matter."""

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri
from scipy.optimize import minimize

from routetune.search.auto.grid import Floats, Grid, Ints

_FIT_STEPS = 25
_RELEVANCE, _RELEVANCE_SPREAD = 2.0, 1.2  # of the log-normal prior; the first is for all knobs
_NUGGET, _NUGGET_SPREAD = 0.02, 1.5
_IDENTITY = 0.25
_ROUND = 0.25
_KIND = 0


class Process:
    """Two values of a knob are apart by being different and, if numbers, by their order.

    How much each of those counts is learned for each knob.
    """

    def __init__(self, grid: Grid, points: Ints, targets: Floats) -> None:
        self._axes, self._group, shares = _embedding(grid)
        self._grid, self._inputs = grid, self._embed(grid, points)
        self._centre = float(np.mean(targets))
        self._targets = targets - self._centre
        prior = np.log([*(shares * _RELEVANCE / len(grid.names)), 1.0, _NUGGET])
        spread = np.array([_RELEVANCE_SPREAD] * len(shares) + [1.0, _NUGGET_SPREAD])
        found = minimize(
            self._loss,
            prior,
            args=(prior, spread),
            jac=True,
            method="L-BFGS-B",
            bounds=[(centre - 7, centre + 5) for centre in prior],
            options={"maxfun": _FIT_STEPS, "ftol": 1e-4},
        )
        self._scales = np.exp(found.x[:-2] / 2)[self._group]
        self.signal, self.nugget = np.exp(found.x[-2:]).tolist()
        self._inverse = _inverse_factor(self.kernel(points, points), self.nugget)
        self._points = points
        self._whitened = self._inverse @ self._targets

    def kernel(self, first: Ints, second: Ints) -> Floats:
        a, b = (self._embed(self._grid, points) * self._scales for points in (first, second))
        return self.signal * _matern(_distances(a, b))[0]

    def predict(self, points: Ints) -> tuple[Floats, Floats, Floats]:
        """The means, the variances, and a factor of the covariance that the data explain."""
        explained = self.kernel(points, self._points) @ self._inverse.T
        variances = self.signal - np.einsum("ij,ij->i", explained, explained)
        return explained @ self._whitened + self._centre, np.maximum(variances, 1e-12), explained

    def _embed(self, grid: Grid, points: Ints) -> Floats:
        return grid.one_hot(points) @ self._axes

    def _loss(self, logs: Floats, prior: Floats, spread: Floats) -> tuple[float, Floats]:
        """The negative log posterior of the hyperparameters, and its gradient."""
        signal, nugget = np.exp(logs[-2:])
        scaled = self._inputs * np.exp(logs[:-2] / 2)[self._group]
        shape, slope = _matern(_distances(scaled, scaled))
        factor = _inverse_factor(signal * shape, nugget)
        inverse = factor.T @ factor
        weights = inverse @ self._targets
        excess = inverse - np.outer(weights, weights)
        pull = excess * slope * signal
        axes = pull.sum(axis=1) @ scaled**2 - ((pull @ scaled) * scaled).sum(axis=0)
        scales = [signal * (excess * shape).sum() / 2, nugget * np.trace(excess) / 2]
        gradient = np.concatenate([np.bincount(self._group, axes), scales])
        z = (logs - prior) / spread
        loss = weights @ self._targets / 2 - np.log(np.diag(factor)).sum() + z @ z / 2
        return float(loss), gradient + z / spread


def _embedding(grid: Grid) -> tuple[Floats, Ints, Floats]:
    """Coordinates for each level, the group of each axis, and each group's prior share."""
    blocks, shares = [], []
    for knob, numbers in enumerate(grid.numbers):
        size = int(grid.sizes[knob])
        parts = [(np.eye(size) / np.sqrt(2), 1.0)]
        if numbers is not None and size > 2:
            parts = [(parts[0][0], _IDENTITY), (np.linspace(0, 1, size)[:, None], 2.0)]
            # Hardware favours powers of two, so those are alike in a list that has others too.
            round_ = np.frexp(numbers)[0] == 0.5
            if _ROUND and 1 < round_.sum() < (numbers > 0).sum() - 1:
                parts.append((round_[:, None] * 1.0, _ROUND))
        for coordinates, share in parts:
            block = np.zeros((len(grid.levels), coordinates.shape[1]))
            block[grid.knob == knob] = coordinates
            blocks.append(block)
            shares.append(share * (0.05 if grid.idle[knob] else 1))
    group = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return np.hstack(blocks), group, np.array(shares)


def _distances(a: Floats, b: Floats) -> Floats:
    """Squared, between each row of one table and each of another."""
    return np.maximum((a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T, 0)


def _matern(squared: Floats) -> tuple[Floats, Floats]:
    """The Matérn 3/2 kernel, and its derivative by the squared distance."""
    if _KIND == 1:
        decay = np.exp(-squared)
        return decay, -decay
    distance = np.sqrt(3 * squared)
    decay = np.exp(-distance)
    return (1 + distance) * decay, -1.5 * decay


def _inverse_factor(kernel: Floats, nugget: float) -> Floats:
    factor = cholesky(kernel + nugget * np.eye(len(kernel)), lower=True, check_finite=False)
    return np.asarray(dtrtri(factor, lower=True)[0])
