"""Which measured route to hand over."""

import math

import numpy as np
from scipy.special import chdtri, ndtri

from routetune.search.auto.grid import Ints
from routetune.search.auto.incumbent import LEAST_GAIN
from routetune.search.auto.process import Process
from routetune.search.auto.sparse import TYPICAL_NOISE, Sparse

_FALSE_ALARMS = 0.02
_WIDEST_NOISE = 0.05  # without repeats to say otherwise, a wider scatter is the model's own error
_OUTLIER = 4.5  # standard errors from the sparse model, beyond which a timing speaks for itself
_CLOSE = 4  # times the noise
_SMOOTHING = 1.5  # standard errors by which the Gaussian process may correct a timing


class Choice:
    """Estimates each engine's time from the sparse model and, where that misses, its own timings.

    An engine is known by its plainest route.
    """

    def __init__(self, model: Sparse) -> None:
        self.model, trials = model, model.trials
        changes = (trials.points != trials.origin).sum(axis=1)
        plainest = [min(rows, key=changes.__getitem__) for rows in trials.engines]
        samples = [trials.times[rows][trials.original[rows]] for rows in trials.engines]
        self._points, self._changes = trials.points[plainest], changes[plainest]
        self._counts = np.array([len(times) for times in samples])
        self._timed = timed = np.array([times.mean() for times in samples])

        squares, freedom = trials.scatter()
        squares, freedom = squares + TYPICAL_NOISE**2, freedom + 1
        # A machine whose speed wanders does not slow all engines alike.
        widest = max(_WIDEST_NOISE, 2 * float(np.median(trials.errors)), 2 * trials.drift)
        if freedom > 2:
            widest = math.sqrt(squares / chdtri(freedom, 0.99))
        self.misfit = model.noise > widest
        self.noise = math.sqrt(squares / freedom) if self.misfit else model.noise
        self._errors = np.maximum(self.noise, trials.errors[plainest]) / np.sqrt(self._counts)

        predicted = model.predict(self._points)
        self._direct = self.misfit | (np.abs(timed - predicted) > _OUTLIER * self._errors)
        if self.misfit:
            knobs = (self._points != trials.origin).any(axis=0)
            if knobs.any():
                smooth = Process(model.grid, self._points, timed, knobs).times(self._points)
                slack = _SMOOTHING * self._errors
                timed = timed + np.clip(smooth - timed, -slack, slack)
        self._times = np.where(self._direct, timed, predicted)
        self.costs = self._times + LEAST_GAIN * self._changes
        self.leader: Ints = self._points[np.argmin(self.costs)]

    def cost(self, point: Ints) -> float:
        """What the sparse model expects a point's entry in `costs` to be."""
        changes = (point != self.model.trials.origin).sum()
        return float(self.model.predict(point[None])[0] + LEAST_GAIN * changes)

    def best(self) -> Ints:
        """The baseline if it works and no route is faster beyond noise, or else the best route."""
        trials, costs = self.model.trials, self.costs
        if trials.baseline_works:
            base = int(np.argmin(self._changes))
            table = self.model.features.table(self._points)
            modelled = np.sqrt(self.model.variance(table - table[base]))
            direct = self._direct | self._direct[base]
            errors = np.where(direct, np.hypot(self._errors, self._errors[base]), modelled)
            # The model's prior already allows for picking the best of many. A bare timing does not.
            sigmas = -ndtri(_FALSE_ALARMS / np.where(direct, len(costs), 1))
            gains = self._times[base] - self._times
            least = max(math.log1p(trials.grid.problem.min_gain or 0), LEAST_GAIN)
            wins = (gains > least) & (gains > sigmas * errors)
            if not wins.any():
                return trials.origin
            costs = np.where(wins, costs, np.inf)
        best: Ints = self._points[np.argmin(costs)]
        return best

    def fastest(self, count: int) -> Ints:
        """The engines with the lowest timings, as far as noise cannot tell them from the first."""
        order = np.argsort(self._timed, kind="stable")[:count]
        close = self._timed[order] <= self._timed[order[0]] + _CLOSE * self.noise
        return np.asarray(self._points[order[close]])

    def rivals(self, most_timings: int) -> Ints:
        """The leaders that deserve another timing, if noise still hides which is the fastest."""
        order = np.argsort(self.costs, kind="stable")
        table = self.model.features.table(self._points[order])
        doubt = np.where(
            self._direct[order],
            np.hypot(self._errors[order], self._errors[order[0]]),
            np.sqrt(self.model.variance(table - table[0])),
        )
        behind = self.costs[order] - self.costs[order[0]]
        close = order[(behind < doubt) & ((doubt > 2 * LEAST_GAIN) | (behind == 0))][:3]
        if len(close) < 2:
            close = close[:0]
        return np.asarray(self._points[close[self._counts[close] < most_timings]])
