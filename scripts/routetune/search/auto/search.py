"""Decides what kind of round comes next, and when to stop."""

import numpy as np

from routetune.search.auto.choice import Choice
from routetune.search.auto.failures import Failures
from routetune.search.auto.grid import Grid
from routetune.search.auto.refining import Refining
from routetune.search.auto.rounds import Round
from routetune.search.auto.screening import Screening
from routetune.search.auto.sparse import Sparse
from routetune.search.auto.trials import Trials
from routetune.search.base import History, Observation, Problem, Search
from routetune.space.route import Route

_FEW_KNOBS = 20
_OPENING = 8
_TOLERANCE = 0.002


class Auto(Search):
    learns = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.grid = Grid(problem)

    def propose(self, history: History, remaining: int | None) -> list[Route]:
        trials = Trials(self.grid, history)
        size = self.problem.batch if remaining is None else min(self.problem.batch, remaining)
        round_ = Round(trials, max(size, 0))
        rng = np.random.default_rng([self.problem.seed % 2**64, len(history)])
        round_.add(self.grid.baseline)
        if round_.room and self.grid.names:
            plan = self._refine if len(self.grid.names) <= _FEW_KNOBS else self._screen
            plan(trials, round_, remaining, rng)
        return [self.grid.route(point) for point in round_.points]

    def best(self, history: History) -> Route:
        trials = Trials(self.grid, history)
        if not len(trials.points) or not self.grid.names:
            return self.space.baseline
        return self.grid.route(Choice(Sparse(trials, np.random.default_rng(0))).best())

    def _screen(self, trials, round_, remaining, rng):
        if not len(trials.points):
            if not round_.points:
                round_.fill_at_random(rng, self.grid.baseline)
                return
            trials = Trials(self.grid, [Observation(self.space.baseline, 1.0)])
        screening = Screening(Sparse(trials, rng), Failures(trials))
        horizon = (len(self.grid.levels) - len(self.grid.names)) / 3
        tolerance = _TOLERANCE
        if remaining is None:
            tolerance *= 10 * (trials.builds / max(horizon, 16)) ** 4
        if screening.regrets.sum() < tolerance or remaining == 1:
            round_.add(screening.centre)
            return
        if remaining is not None and remaining <= round_.size:
            round_.size -= 1
        screening.fill(round_, rng)

    def _refine(self, trials, round_, remaining, rng):
        if len(trials.points) >= _OPENING - 2:
            if remaining is None and trials.builds - np.argmin(trials.times) > 40:
                return
            Refining(trials, Failures(trials), rng).fill(round_)
        round_.fill_at_random(rng) if round_.room else None
