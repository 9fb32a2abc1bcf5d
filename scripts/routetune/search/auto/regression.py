"""Bayesian linear regression in which most coefficients are exactly zero.

The prior of a coefficient is a spike at zero and a series of normal slabs on either side of it.
Markov chains sample which coefficients are in which slab, with their values integrated out.
"""

import numpy as np

from routetune.search.auto.grid import Floats, Ints

# In log time: from a change that is barely worth having to one that more than doubles the time.
SIZES = 0.018 * 3.3 ** np.arange(4)
MEANS = np.concatenate([-SIZES, SIZES])
_SHARPNESS = 4  # the square of a slab's mean, over its variance
VARIANCES = MEANS**2 / _SHARPNESS
GAINS, LOSSES = slice(0, len(SIZES)), slice(len(SIZES), None)
_SHAPES = {
    kind: tuple(part[:, None, None].astype(kind) for part in (SIZES, VARIANCES[LOSSES]))
    for kind in (np.float32, np.float64)
}

_SPARE_SLOTS, _MOST_SLOTS = 8, 96
_INTERCEPT_VARIANCE = 1.0


class Chains:
    """Several chains that step together, so that one call of numpy serves them all.

    A chain holds its non-zero coefficients in slots. A step empties one slot and refills it from
    all columns and slabs at once, or leaves it empty. So a chain passes freely between columns
    that the data cannot tell apart, as the members of a group test are.
    """

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self._rng, self._all = rng, np.arange(count)
        # Slot 0 holds column 0, the intercept. An empty slot has the column -1.
        self.columns: Ints = np.zeros((count, 1), dtype=np.intp)
        self.slabs: Ints = np.zeros((count, 1), dtype=np.intp)

    def observe(self, table: Floats, targets: Floats) -> None:
        self._table = np.column_stack([table, np.zeros(len(table))])  # an empty slot's column
        self._by_column, self._targets = self._table.T.copy(), targets

    def settle(self, weights: Floats) -> None:
        """Computes each chain's `mean` and `covariance` afresh, which a sweep only updates.

        `weights` has the precision of each target, by chain.
        """
        self._resize()
        columns, table, self._weights = self.columns, self._table, weights
        filled = columns >= 0
        variances, means = VARIANCES[self.slabs], MEANS[self.slabs] * filled
        variances[:, 0], means[:, 0] = _INTERCEPT_VARIANCE, 0
        held = self._by_column[columns]
        weighted = held * weights[:, None, :]
        precision = weighted @ held.transpose(0, 2, 1)
        precision += np.eye(columns.shape[1]) / variances[:, None, :]
        self.covariance = np.linalg.inv(precision) * filled[:, :, None] * filled[:, None, :]
        self.mean = _apply(self.covariance, weighted @ self._targets + means / variances)
        self._cross = weighted @ table
        explained = np.einsum("csp,csp->cp", self.covariance @ self._cross, self._cross)
        self._precision = weights @ table**2 - explained
        self._pull = (weights * self._targets) @ table - _combine(self.mean, self._cross)

    def sweep(self, odds: Floats) -> None:
        """Refills every slot. `odds` has the prior odds against zero, by chain, slab and column."""
        rng, every, (chains, slots) = self._rng, self._all, self.columns.shape
        log_odds = np.full((len(MEANS), *self._pull.shape), -np.inf, dtype=np.float32)
        log_odds[:, :, :-1] = np.log(odds + 1e-30).transpose(1, 0, 2)
        order, draws = 1 + rng.permutation(slots - 1), rng.random((slots - 1, 2, chains, 1))
        for slot, draw in zip(order.tolist(), draws, strict=True):
            self._empty(slot)
            weights = evidence(self._precision.astype(np.float32), self._pull.astype(np.float32))
            weights += log_odds
            weights[:, every[:, None], self.columns] = -np.inf
            top = np.maximum(weights.max(axis=0).max(axis=1, keepdims=True), 0)
            weights -= top
            np.exp(np.maximum(weights, -60, out=weights), out=weights)
            running = weights.sum(axis=0).cumsum(axis=1, dtype=float)
            # The last column stands for an empty slot. A set of coefficients can lie in the slots
            # in many ways, and its weight allows for that.
            running[:, -1] += (self.columns < 0).sum(axis=1) * np.exp(-top[:, 0])
            column = (running >= draw[0] * running[:, -1:]).argmax(axis=1)
            column[column == running.shape[1] - 1] = -1
            running = weights[:, every, column].T.cumsum(axis=1)
            self._fill(slot, column, (running >= draw[1] * running[:, -1:]).argmax(axis=1))

    def cavities(self) -> tuple[Floats, Floats]:
        """What the data say of each coefficient, given the others' slabs: precision and pull.

        The pull is the precision times the estimate.
        """
        precision, pull = self._precision.copy(), self._pull.copy()
        chain, slot = np.nonzero(self.columns > 0)
        column, slab = self.columns[chain, slot], self.slabs[chain, slot]
        variance = self.covariance[chain, slot, slot]
        precision[chain, column] = 1 / variance - 1 / VARIANCES[slab]
        pull[chain, column] = self.mean[chain, slot] / variance - MEANS[slab] / VARIANCES[slab]
        return np.maximum(precision[:, :-1], 0), pull[:, :-1]

    def _resize(self) -> None:
        order = np.argsort(self.columns < 0, axis=1, kind="stable")
        slots = int((self.columns >= 0).sum(axis=1).max()) + _SPARE_SLOTS
        slots = min(slots, _MOST_SLOTS)
        spare = np.full((len(order), _SPARE_SLOTS), -1)
        self.columns = np.hstack([np.take_along_axis(self.columns, order, 1), spare])[:, :slots]
        self.slabs = np.hstack([np.take_along_axis(self.slabs, order, 1), spare])[:, :slots]

    def _empty(self, slot: int) -> None:
        filled = self.columns[:, slot] >= 0
        if not filled.any():
            return
        shared = self.covariance[:, slot].copy()
        inverse = (filled / np.where(filled, shared[:, slot], 1))[:, None]
        along = _combine(shared, self._cross)
        shift = self.mean[:, slot, None] * inverse
        self._precision += along**2 * inverse
        self._pull += along * shift
        self.mean -= shared * shift
        self.covariance -= shared[:, :, None] * (shared * inverse)[:, None, :]
        self.covariance[:, slot] = self.covariance[:, :, slot] = self.mean[:, slot] = 0
        self.columns[:, slot] = -1

    def _fill(self, slot: int, column: Ints, slab: Ints) -> None:
        filled = column >= 0
        if not filled.any():
            return
        self.columns[:, slot], self.slabs[:, slot] = column, slab
        self._cross[:, slot] = (self._by_column[column] * self._weights) @ self._table
        shared = _apply(self.covariance, self._cross[self._all, :, column])
        shared[:, slot] = -1
        precision = np.maximum(self._precision[self._all, column], 0) + 1 / VARIANCES[slab]
        inverse = (filled / precision)[:, None]
        shift = (self._pull[self._all, column] + MEANS[slab] / VARIANCES[slab])[:, None] * inverse
        along = _combine(shared, self._cross)
        self._precision -= along**2 * inverse
        self._pull += along * shift
        self.mean -= shared * shift
        self.covariance += shared[:, :, None] * (shared * inverse)[:, None, :]


def evidence(precision: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """The log likelihood of each slab over that of zero, by slab, chain and column.

    Planning spends most of its time here, so a gain and a loss of one size share the work.
    """
    sizes, variances = _SHAPES[pull.dtype.type]
    shrink = 1 / (1 + variances * np.maximum(precision, 0))
    tilt = sizes * pull * shrink
    even = (variances * pull**2 + _SHARPNESS) * shrink + np.log(shrink)
    even -= _SHARPNESS
    even /= 2
    return np.concatenate([even - tilt, even + tilt])


def _apply(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def _combine(weights: Floats, rows: Floats) -> Floats:
    return (weights[:, None, :] @ rows)[:, 0]
