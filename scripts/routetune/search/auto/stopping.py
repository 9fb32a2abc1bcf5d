"""When more builds are unlikely to pay."""

import math

import numpy as np

from routetune.search.auto.grid import Flags
from routetune.search.auto.noise import TYPICAL_NOISE
from routetune.search.auto.trials import Trials

# The horizon is the number of builds that is reasonable for a space, as a share of the builds
# that trying each change once would take. A user who sets a budget is willing to spend more.
_HORIZON, _PATIENT_HORIZON, _LEAST_HORIZON = 0.4, 0.75, 16
_AFFORDABLE = 56  # builds. In a smaller space, group tests save too few to give up any gain for.
# The horizon is no nearer than this, for each change that acts or fails. Fewer builds do where
# routes are seen to share an engine, since that clears their differences at once.
_BUILDS_PER_CAUSE, _WITH_TWINS = 3.5, 2.0
_MOST_FOR_NOISE = 2  # times as many builds. On a busy machine, more would only chase the noise.
_LEAST_WITH_INERT = 24  # builds, which leave room to find one that acts after all
_IDLE_CHANGE = 0.1  # what a change of an idle knob counts for, since those are tested as a group
_LEAST_TOLERANCE, _TOLERANCE_AT_HORIZON = 0.002, 0.04  # in log time
# What a round must promise for each second that it takes, and at most, in log time. A search that
# gave up more for the sake of time would fall behind a sweep.
_PRICE_OF_SECOND, _HIGHEST_PRICE = 0.001 / 60, 0.01
_SINGLE_CHANGE = 0.25  # what a trial of one change counts for, beside a group test

_ENOUGH_TRIALS = 0.3  # trials for each change, before the fit of a model is judged
_PROGRESS = 0.015  # in log time


class Stopping:
    def __init__(self, trials: Trials, remaining: int | None) -> None:
        self._trials, self._grid = trials, trials.grid
        self.budget = 0 if remaining is None else trials.builds + remaining
        # The neighbours in a long list of values speak for each other.
        self._changes = np.minimum(self._grid.sizes - 1, 2 * np.sqrt(self._grid.sizes))
        tried = np.vstack([trials.points, trials.failed])
        grouped = (tried != self._grid.baseline).sum(axis=1) != 1
        self._effort = float(np.where(grouped, 1, _SINGLE_CHANGE).sum())

    def allowance(self) -> float:
        """The builds left until the search has cost as much as trying each change once."""
        if self.budget or not len(self._trials.times):
            return math.inf
        inert = self._grid.inert  # a sweep would need one build for them all
        sweep = 1 + int((self._grid.sizes - 1)[~inert].sum()) + int(inert.any())
        sweep = max(sweep, _LEAST_WITH_INERT if inert.any() else 2 * _LEAST_HORIZON)
        return max(sweep + int(self._trials.positions[0]) - math.ceil(self._effort), 0)

    def tolerance(self, patient: bool = False, causes: float = 0, noise: float = 0) -> float:
        """The expected gain that may be left unfound. It rises steeply past the horizon.

        Group tests need more builds the more `causes` there are, which are changes that act or
        fail, and the more the timings stray from the model.
        """
        changes = float(self._changes @ np.where(self._grid.idle, _IDLE_CHANGE, 1))
        horizon = np.clip(2 * self.budget, _HORIZON * changes, _PATIENT_HORIZON * changes)
        horizon = max(horizon, _LEAST_HORIZON * (2 if patient or self.budget else 1))
        if self._trials.twins():
            horizon = max(horizon, _WITH_TWINS * causes)
        else:
            horizon = max(horizon, _BUILDS_PER_CAUSE * causes, min(changes, _AFFORDABLE))
        horizon *= np.clip(noise / TYPICAL_NOISE, 1, _MOST_FOR_NOISE)
        least = max(_LEAST_TOLERANCE, math.log1p(self._grid.problem.min_gain or 0) / 2)
        return least + self._price() + _TOLERANCE_AT_HORIZON * float(self._effort / horizon) ** 4

    def _price(self) -> float:
        """The gain that another round's time is worth. A budget has said what may be spent."""
        problem = self._grid.problem
        seconds = self._trials.seconds * math.ceil(problem.batch / problem.slots)
        return 0 if self.budget else min(_PRICE_OF_SECOND * seconds, _HIGHEST_PRICE)

    def has_enough_trials(self) -> bool:
        """Whether there are enough trials to judge how well a model fits."""
        return len(self._trials.times) >= max(_LEAST_HORIZON, _ENOUGH_TRIALS * self._changes.sum())

    def stalled(self, knobs: Flags) -> bool:
        """Whether the fastest time has stood for long, for a search among these knobs."""
        times, changes = self._trials.times, float(self._changes[knobs].sum())
        progress = max(_PROGRESS, math.log1p(self._grid.problem.min_gain or 0))
        first = self._trials.positions[np.argmax(times <= times.min() + progress)]
        patience = 32 + 3 * changes if self.budget else 8 + changes
        # A round is planned as a whole, so the rest of it was no attempt to beat that time.
        return bool(self._trials.builds - first > max(patience, self._grid.problem.batch))

    def hopeless(self) -> bool:
        """Whether so many routes have failed that the fault is unlikely to lie in a route."""
        patience = 32 + self._changes.sum() * (4 if self.budget else 0.5)
        return bool(len(self._trials.failed) >= patience)
