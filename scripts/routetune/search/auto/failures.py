"""Which changes, alone or in pairs, make a route fail."""

import numpy as np
from scipy.special import expit

from routetune.search.auto.grid import Floats, Ints
from routetune.search.auto.trials import Trials

_PRIOR_FATAL, _PRIOR_SAFE = 1.0, 50.0  # pseudo-counts for the share of changes that are fatal
_FATAL_PAIRS = 0.5  # expected in a whole space
_UNEXPLAINED = 0.005  # the chance that a route fails for a reason that is neither
_IDLE_ODDS = 0.1
_SWEEPS = 25
_MOST_EDGES = 150_000


class Failures:
    """A route fails if it holds any cause. Belief propagation shares out the blame.

    A success clears every change and pair in it. A hazard is -log of the chance of being harmless,
    so hazards add up over a route.
    """

    def __init__(self, trials: Trials) -> None:
        self._grid = grid = trials.grid
        size = len(grid.levels)
        worked, failed = grid.one_hot(trials.points), grid.one_hot(trials.failed)
        changed = np.ones(size, dtype=bool)
        changed[trials.origin] = False
        # Causes are cells of a triangular table of levels, with single changes on its diagonal.
        suspect = np.triu(worked.T @ worked == 0) & np.outer(changed, changed)
        changes = max(int(changed.sum()), 1)
        self._weights = np.where(grid.idle[grid.knob], _IDLE_ODDS, 1.0) * changed
        self._pair_rate = min(_FATAL_PAIRS / (changes**2 / 2), _UNEXPLAINED)
        self._hinted = np.zeros(size)
        if hints := trials.hints:
            self._weights *= hints.fatal_novelty
            self._hinted = hints.fatal * changed
            self._pair_rate *= float(hints.fatal_novelty.mean())

        chance = self._blame(suspect, failed)
        hazard = -np.log1p(-np.minimum(chance, 1 - 1e-6))
        self.single: Floats = np.diag(hazard).copy()
        np.fill_diagonal(hazard, 0)
        self.pair: Floats = hazard + hazard.T

    def hazard(self, points: Ints) -> Floats:
        held = self._grid.one_hot(points)
        return np.asarray(held @ self.single + ((held @ self.pair) * held).sum(axis=1) / 2)

    def _blame(self, suspect: np.ndarray, failed: Floats) -> Floats:
        size = len(suspect)
        rows, cells = _edges(suspect, failed)
        causes, cause = np.unique(cells, return_inverse=True)
        level = causes // size
        single = level == causes % size
        unblamed = np.diag(suspect).copy()
        unblamed[level[single]] = False

        def odds(rate: float) -> Floats:
            return np.asarray(rate * self._weights + self._hinted / (1 - self._hinted))

        rate = _PRIOR_FATAL / (_PRIOR_FATAL + _PRIOR_SAFE)
        evidence = np.zeros(len(cells))
        belief = np.zeros(len(causes))
        for _ in range(_SWEEPS):
            prior = np.log(np.where(single, odds(rate)[level], self._pair_rate))
            belief = prior + np.bincount(cause, evidence, len(causes))
            hazard = np.logaddexp(0, belief[cause] - evidence)
            others = np.bincount(rows, hazard)[rows] - hazard + _UNEXPLAINED
            evidence += (-np.log(-np.expm1(-others)) - evidence) / 2
            fatal = expit(belief[single]) @ (1 - self._hinted[level[single]]) + _PRIOR_FATAL
            rate = fatal / (self._weights[~unblamed].sum() + _PRIOR_FATAL + _PRIOR_SAFE)

        chance = np.full((size, size), self._pair_rate)
        np.fill_diagonal(chance, odds(rate) / (1 + odds(rate)))
        chance.flat[causes] = expit(belief)
        return np.asarray(chance * suspect)


def _edges(suspect: np.ndarray, failed: Floats) -> tuple[Ints, Ints]:
    """Each failure's row beside each cell that could have caused it."""
    rows, cells = [np.zeros(0, dtype=np.intp)], [np.zeros(0, dtype=np.intp)]
    changed = suspect.any(axis=0) | suspect.any(axis=1)
    for row, held in enumerate(failed):
        levels = np.flatnonzero(held * changed)
        first, second = np.nonzero(suspect[np.ix_(levels, levels)])
        if len(first) * len(failed) > _MOST_EDGES:
            # Among so many pairs no one of them would get a share worth the time.
            first = second = first[first == second]
        cells.append(levels[first] * len(suspect) + levels[second])
        rows.append(np.full(len(first), row))
    return np.concatenate(rows), np.concatenate(cells)
