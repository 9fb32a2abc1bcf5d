"""Which measured route to hand over."""

import numpy as np
from scipy.special import chdtri, ndtri

from routetune.search.auto.grid import Ints
from routetune.search.auto.screening import PASSENGER
from routetune.search.auto.sparse import TYPICAL_NOISE, Sparse

_FALSE_ALARMS = 0.02
_WIDEST_NOISE = 0.04  # without repeats to say otherwise, a wider scatter is the model's own error
_OUTLIER = 4.5  # standard errors


class Choice:
    """Estimates each measured route from the model and, where that misses, from its own timings."""

    def __init__(self, model: Sparse) -> None:
        self.model, trials = model, model.trials
        changes = (trials.points != trials.origin).sum(axis=1)
        plainest = [min(rows, key=changes.__getitem__) for rows in trials.engines]
        samples = [np.array(rows)[trials.original[rows]] for rows in trials.engines]
        self.points, self._changes = trials.points[plainest], changes[plainest]
        self.counts = np.array([len(rows) for rows in samples])
        timed = np.array([trials.times[rows].mean() for rows in samples])

        squares, freedom = trials.scatter()
        widest = max(_WIDEST_NOISE, 2 * float(np.median(trials.errors)))
        if freedom:
            widest = float(np.sqrt((squares + TYPICAL_NOISE**2) / chdtri(freedom + 1, 0.98)))
        self.misfit = model.noise > widest
        self.noise = model.noise
        if self.misfit:
            self.noise = float(np.sqrt((squares + TYPICAL_NOISE**2) / (freedom + 1)))
        errors = np.maximum(self.noise, trials.errors[plainest]) / np.sqrt(self.counts)

        predicted = model.predict(self.points)
        self._direct = self.misfit | (np.abs(timed - predicted) > _OUTLIER * errors)
        self.times = np.where(self._direct, timed, predicted)
        self.errors = errors
        self.costs = self.times + PASSENGER * self._changes

    def best(self) -> Ints:
        """The origin, unless another route is faster beyond noise or the baseline failed."""
        trials, problem = self.model.trials, self.model.grid.problem
        costs = self.costs
        if trials.baseline_works:
            base = int(np.argmin(self._changes))
            table = self.model.features.table(self.points)
            modelled = np.sqrt(self.model.variance(table - table[base]))
            direct = self._direct | self._direct[base]
            errors = np.where(direct, np.hypot(self.errors, self.errors[base]), modelled)
            sigmas = -ndtri(_FALSE_ALARMS / np.where(direct, len(costs), 2))
            gains = self.times[base] - self.times
            least = max(np.log1p(problem.min_gain or 0), PASSENGER)
            wins = (gains > least) & (gains > sigmas * errors)
            if not wins.any():
                return trials.origin
            costs = np.where(wins, costs, np.inf)
        best: Ints = self.points[np.argmin(costs)]
        return best

    def rivals(self) -> Ints:
        """The leaders, if noise still hides which of them is the fastest."""
        order = np.argsort(self.costs, kind="stable")
        doubt = np.hypot(self.errors[order], self.errors[order[0]])
        close = order[self.costs[order] - self.costs[order[0]] < 1.5 * doubt]
        return self.points[close if len(close) > 1 else close[:0]]
