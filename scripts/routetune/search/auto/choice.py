"""Which measured route to hand over, and the estimated effect of each change."""

import math

import numpy as np
from scipy.special import chdtri, ndtri

from routetune.search.auto.grid import Flags, Floats, Ints
from routetune.search.auto.incumbent import LEAST_GAIN
from routetune.search.auto.noise import TYPICAL_NOISE
from routetune.search.auto.process import Process
from routetune.search.auto.sparse import Sparse
from routetune.search.base import Effect

_FALSE_ALARMS = 0.02
_WIDEST_NOISE = 0.05  # without repeats to say otherwise, a wider scatter is the model's own error
_OUTLIER = 4.5  # standard errors from the sparse model, beyond which a timing speaks for itself
_CLOSE = 4  # times the noise
_SMOOTHING = 1.5  # standard errors by which the Gaussian process may correct a timing
_RESOLUTION = 0.003  # in log time: the model takes an effect as small as this for none
_SIGMAS = 1.96
_FEW_CHANGES = 8


class Choice:
    """Estimates each engine's time from the sparse model and, where that misses, its own timings.

    An engine is represented by its route with the fewest changes.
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
        noises = self.noise if self.misfit else model.noise_at(timed)
        self._errors = np.maximum(noises, trials.errors[plainest]) / np.sqrt(self._counts)

        predicted = model.predict(self._points)
        self._direct = self.misfit | (np.abs(timed - predicted) > _OUTLIER * self._errors)
        if self.misfit:
            knobs = (self._points != trials.origin).any(axis=0)
            if knobs.any():
                smooth = Process(model.grid, self._points, timed, knobs).times(self._points)
                slack = _SMOOTHING * self._errors
                timed = timed + np.clip(smooth - timed, -slack, slack)
        self._times = np.where(self._direct, timed, predicted)
        self.costs = self._times + _price(self._changes)
        self.leader: Ints = self._points[np.argmin(self.costs)]

    def cost(self, point: Ints) -> float:
        """What the sparse model expects a point's entry in `costs` to be."""
        changes = (point != self.model.trials.origin).sum()
        return float(self.model.predict(point[None])[0] + _price(changes))

    def best(self) -> Ints:
        """The baseline if it works and no route is faster beyond noise, or else the best route."""
        trials, costs = self.model.trials, self.costs
        if trials.rows(trials.grid.baseline).any():
            base = int(np.argmin(self._changes))
            direct = self._direct | self._direct[base]
            errors = self._gap_errors(base, direct)
            # The model's prior already allows for picking the best of many. A bare timing does not.
            sigmas = -ndtri(_FALSE_ALARMS / np.where(direct, len(costs), 1))
            gains = self._times[base] - self._times
            least = max(math.log1p(trials.grid.problem.min_gain or 0), LEAST_GAIN)
            wins = (gains > least) & (gains > sigmas * errors)
            if not wins.any():
                return trials.origin
            costs = np.where(wins, costs, np.inf)
        return np.asarray(self._points[np.argmin(costs)])

    def fastest(self, count: int) -> Ints:
        """The engines with the lowest timings, as far as noise cannot tell them from the first."""
        order = np.argsort(self._timed, kind="stable")[:count]
        close = self._timed[order] <= self._timed[order[0]] + _CLOSE * self.noise
        return np.asarray(self._points[order[close]])

    def rivals(self, most_timings: int) -> Ints:
        """The leaders that deserve another timing, if noise still hides which is the fastest."""
        order = np.argsort(self.costs, kind="stable")
        doubt = self._gap_errors(order[0], self._direct)[order]
        behind = self.costs[order] - self.costs[order[0]]
        close = order[(behind < doubt) & ((doubt > 2 * LEAST_GAIN) | (behind == 0))][:3]
        wanted = (self._counts[close] < most_timings) & (len(close) > 1)
        return np.asarray(self._points[close[wanted]])

    def _gap_errors(self, engine: int, direct: Flags) -> Floats:
        """The standard error of each engine's time less this one's."""
        table = self.model.features.table(self._points)
        modelled = np.sqrt(self.model.variance(table - table[engine]))
        return np.where(direct, np.hypot(self._errors, self._errors[engine]), modelled)


def _price(changes: Ints) -> Floats:
    """A plainer route is worth a little time, but not the gain of a large group test."""
    return np.asarray(LEAST_GAIN * _FEW_CHANGES * np.log1p(changes / _FEW_CHANGES))


def ranking(choice: Choice) -> list[Effect]:
    """What each change does on average, for those that were part of a route that worked."""
    model, grid, trials = choice.model, choice.model.grid, choice.model.trials
    levels = np.setdiff1d(trials.points, grid.baseline)
    table = model.features.table(np.vstack([grid.baseline, grid.neighbours(grid.baseline)[levels]]))
    contrasts = table[1:] - table[0]
    means = contrasts @ model.mean
    lows, highs = np.quantile(contrasts @ model.draws.T, [0.025, 0.975], axis=1)
    # Where the model misses, it may miss at both of the routes that an effect compares.
    slack = _SIGMAS * math.sqrt(2) * model.noise if choice.misfit else _RESOLUTION
    lows, highs = np.minimum(lows, means) - slack, np.maximum(highs, means) + slack
    changes = [grid.levels[level] for level in levels]
    effects = [
        Effect(knob, value, math.exp(mean), math.exp(low), math.exp(high))
        for (knob, value), mean, low, high in zip(changes, means, lows, highs, strict=True)
    ]
    return sorted(effects, key=lambda effect: effect.ratio)
