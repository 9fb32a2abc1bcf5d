"""Decides what kind of round comes next, and when to stop."""

import math
from dataclasses import replace

import numpy as np

from routetune.search.auto.choice import Choice, ranking
from routetune.search.auto.failures import Failures
from routetune.search.auto.grid import Grid, Ints
from routetune.search.auto.incumbent import LEAST_GAIN, plain, second_chances
from routetune.search.auto.lessons import informed, leaders
from routetune.search.auto.refining import Refining, interacting_knobs
from routetune.search.auto.rounds import Round
from routetune.search.auto.screening import Screening
from routetune.search.auto.second_look import look_again
from routetune.search.auto.sparse import Sparse
from routetune.search.auto.stopping import Stopping
from routetune.search.base import Effect, History, Observation, Problem, Search
from routetune.space.route import Route

_OPENING = 6  # random routes that must work before a Gaussian process is worth fitting
_MOST_TIMINGS = 4  # of one route, to separate it from its rivals
_FINAL_EFFORT, _RANKING_EFFORT = 3, 2
_LEADERS = 3
_UNLIKELY = 0.1  # a change with less chance than this of being a gain is taken out of a leader
_SHARE = 0.6  # of a round that refines the knobs found so far, while screening goes on


class Auto(Search):
    """Group tests under a sparse model for many knobs, and Bayesian optimisation for few."""

    learns = True

    def propose(self, history: History, remaining: int | None) -> list[Route]:
        plan = _Plan(self.problem, history, remaining)
        return [plan.grid.route(point) for point in plan.points()]

    def best(self, history: History) -> Route:
        model = self._model(history, _FINAL_EFFORT, pairs=True)
        return self.space.baseline if model is None else model.grid.route(Choice(model).best())

    def effects(self, history: History) -> list[Effect]:
        # A change that was only tried beside another would lose its credit to their interaction.
        unhinted = Auto(replace(self.problem, earlier=()))
        model = unhinted._model(history, _RANKING_EFFORT, pairs=False)
        return [] if model is None else ranking(Choice(model))

    def _model(self, history: History, effort: int, pairs: bool) -> Sparse | None:
        plan = _Plan(self.problem, history, None)
        fits = len(plan.trials.points) and plan.grid.names
        return Sparse(plan.trials, plan.rng, effort, pairs) if fits else None


class _Plan:
    """One round."""

    def __init__(self, problem: Problem, history: History, remaining: int | None) -> None:
        self.rng = np.random.default_rng([problem.seed % 2**64, len(history)])
        self.grid = Grid(problem, history, self.rng)
        self.trials = informed(self.grid, history, problem.earlier)
        self.stopping = Stopping(self.trials, remaining)
        self.remaining = math.inf if remaining is None else remaining
        builds, size = self.trials.builds, min(problem.batch, self.remaining)
        self.spent = (builds + size) / max(builds + self.remaining, 1)  # with this round
        if not self.grid.few:
            self.remaining = min(self.remaining, self.stopping.allowance())
        self.round = Round(self.trials, int(min(size, self.remaining)))

    def points(self) -> list[Ints]:
        self.round.add(self.grid.baseline)
        if self.round.room <= 0 or not self.grid.names:
            return self.round.points
        # The last build is kept for the route that all the others point to.
        if self.round.size == self.remaining > 2:
            self.round.size -= 1
        if len(self.trials.points) < (_OPENING if self.grid.few else 1):
            self._open()
        elif self.grid.few:
            self._refine()
        else:
            self._screen()
        return self.round.points

    def _open(self) -> None:
        baseline, few = self.grid.baseline, self.grid.few
        if self.round.points and not few:
            # No test depends on how long the baseline takes, so any time will do for it.
            timed = [Observation(self.grid.route(baseline), 1.0)]
            hoped = informed(self.grid, timed, self.grid.problem.earlier)
            self._test_idle_knobs(baseline)
            screening = Screening(Sparse(hoped, self.rng), Failures(hoped))
            screening.fill(self.round, self.rng, self.round.room)
        elif not self.stopping.hopeless():
            if few:
                self._try_earlier_leaders()
            if self.trials.failed.size or not few:
                self.round.fill_around(self.trials.origin, self.rng)
            self.round.fill_evenly(self.rng)
        if not self.round.points and len(self.trials.points):
            self._separate(Choice(Sparse(self.trials, self.rng)))

    def _try_earlier_leaders(self) -> None:
        """In up to half of the opening. In case they err, the rest comes from anywhere."""
        room = max(_OPENING, self.grid.problem.batch) // 2
        for point in leaders(self.grid, room):
            self.round.add(point)

    def _screen(self) -> None:
        model, failures = Sparse(self.trials, self.rng), Failures(self.trials)
        screening, choice = Screening(model, failures, self.spent), Choice(model)
        centre = screening.centre
        causes = model.chance[:, 1:].sum() - np.expm1(-failures.single).sum()
        unsettled = screening.regret / self.stopping.tolerance(causes=causes, noise=model.noise)
        interacting = interacting_knobs(model, choice.misfit and self.stopping.has_enough_trials())
        refine = interacting.any() and not self.stopping.stalled(interacting)
        if self.remaining > 1:
            self._test_idle_knobs(centre)
        if unsettled < 3 or self.remaining <= self.grid.problem.batch + 1:
            self._measure_if_better(centre, choice)
        if self.remaining == 1:
            return
        if unsettled < 2:
            self.round.add(plain(model, centre))
        if refine:
            share = self.round.room if unsettled < 1 else self.rng.binomial(self.round.room, _SHARE)
            refining = Refining.within(interacting, centre, model, failures, self.rng)
            refining.fill(self.round, share, self.spent)
        if unsettled >= 1:
            screening.fill(self.round, self.rng, self.round.room)
        elif not self.stopping.budget:
            look_again(self.round, model, failures, centre, self.rng)
            # Devices that would be idle meanwhile cost no time.
            screening.fill(self.round, self.rng, -len(self.round.points) % self.grid.problem.slots)
        if not self.round.points:
            self._strip_leaders(choice)
            for point in second_chances(model, failures, centre) if self.stopping.budget else ():
                self.round.add(point)
        if not self.round.points and self.stopping.budget:
            look_again(self.round, model, failures, centre, self.rng)

    def _refine(self) -> None:
        trials, failures = self.trials, Failures(self.trials)
        every_knob = np.ones(len(self.grid.names), dtype=bool)
        refining = Refining(self.grid, trials.points, trials.times, every_knob, failures, self.rng)
        over = self.remaining == 1 or self.stopping.stalled(every_knob)
        if not over and self.remaining == math.inf and self.stopping.has_enough_trials():
            model = Sparse(trials, self.rng)
            settled = Screening(model, failures).regret < self.stopping.tolerance(patient=True)
            over = settled and not Choice(model).misfit
        if not over:
            refining.fill(self.round, self.round.room, self.spent)
            self.round.fill_evenly(self.rng)
        if not self.round.points:
            model = Sparse(trials, self.rng)
            choice = Choice(model)
            if choice.misfit:
                self.round.add(refining.simplified(choice.best(), trials.origin, choice.noise))
            else:
                self._measure_if_better(Screening(model, failures).centre, choice)
            self._separate(choice)

    def _measure_if_better(self, point: Ints, choice: Choice) -> None:
        """A leader that owes its lead to one lucky timing must not keep a plainer route out."""
        lead = max(choice.costs.min(), choice.cost(choice.leader))
        if choice.cost(point) < lead - LEAST_GAIN / 2:
            self.round.add(point)

    def _strip_leaders(self, choice: Choice) -> None:
        """A group test may win a verdict as it stands, with all the changes that do nothing."""
        for point in choice.fastest(_LEADERS):
            self.round.add(plain(choice.model, point, _UNLIKELY))

    def _separate(self, choice: Choice) -> None:
        for point in choice.rivals(_MOST_TIMINGS):
            self.round.add(point, repeat=True)

    def _test_idle_knobs(self, centre: Ints) -> None:
        """Changes, in one route, all the idle knobs that no trial has changed."""
        grid, point = self.grid, centre
        tried = np.vstack([self.trials.points, self.trials.failed])
        for knob in np.flatnonzero(grid.idle & (tried == grid.baseline).all(axis=0)):
            levels = np.flatnonzero(grid.knob == knob).tolist()
            moved = (grid.moved(point, [level]) for level in levels if level != grid.baseline[knob])
            point = next(filter(grid.allows, moved), point)
        if point is not centre:
            self.round.add(point)
