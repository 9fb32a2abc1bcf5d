"""Plans rounds of group tests around the incumbent, the best route that the sparse model knows."""

import numpy as np

from routetune.search.auto.failures import Failures
from routetune.search.auto.grid import Floats, Ints
from routetune.search.auto.incumbent import LEAST_GAIN, incumbent
from routetune.search.auto.rounds import Round
from routetune.search.auto.sparse import Sparse
from routetune.search.auto.trials import RECENT

# To a linear model, a test of many doubtful changes is worth no more than a test of one. Sparsity
# makes it worth more, and an exponent below 1 on the variance of the outcome allows for that.
_CROWDING, _HINTED_CROWDING = 0.75, 0.3
# Changes interact, and a slower one may hide the others. These are the hazards of that, for each
# unit of log time lost: for any change, and on top for one that is known to act.
_MASKING, _KNOWN_MASKING = 1.0, 8.0
# Where very many changes each do a little, a large test shows only their sum. So a test has no more
# moves than have lately made a route slower by this much, in log time.
_CLUTTER, _LEAST_MOVES = 0.04, 16
# Late in a budget there is no time to track down a long shot, so the likely gains get the tests.
_FOCUS = 1.5
_SHARED_HAZARD = 1.5  # two tests of a round that share a fatal change are both lost
_JITTER = 0.3
_LEAST_RISE = 1e-4
_COMPANION_CHECKS = 4_000


class Screening:
    """A move sets one level in the incumbent, or centre. A test makes several moves at once."""

    def __init__(self, model: Sparse, failures: Failures, spent: float = 0) -> None:
        self._model, self._failures, self._grid = model, failures, model.grid
        self.centre = centre = incumbent(model, failures)
        self._moves = moves = np.setdiff1d(np.arange(len(self._grid.levels)), centre)
        base = model.features.table(centre[None])
        contrasts = model.features.table(self._grid.neighbours(centre)[moves]) - base
        self._hazard = failures.single[moves] + failures.pair[np.ix_(moves, centre)].sum(axis=1)
        inert = model.inert(contrasts)
        undoes = np.isin(moves, model.trials.origin)
        known = _KNOWN_MASKING * (1 - inert) * ~undoes
        self._masking = model.expected_gain(-contrasts) * (_MASKING + known)
        self._most_moves = np.inf if model.trials.guided else _most_moves(model)

        # The regret of a move is what knowing its effect would be worth.
        regrets = model.expected_gain(contrasts) + LEAST_GAIN * inert * undoes
        regrets *= np.exp(-self._hazard)
        self._companions = self._find_companions(np.argsort(-regrets, kind="stable"))
        reachable = [self._companions.get(move, move) is not None for move in range(len(moves))]
        by_knob = np.zeros(len(centre))
        np.maximum.at(by_knob, self._grid.knob[moves], regrets * reachable)
        # A timing far below what the centre should take shows a gain that the model has not placed.
        unplaced = model.predict(centre[None])[0] - model.trials.times.min() - 2 * model.noise
        self.regret = float(by_knob.sum() + max(unplaced, 0))

        rows = np.vstack([contrasts, base])  # the centre's own time comes last
        self._covariance: Floats = rows @ model.covariance @ rows.T
        variances = np.maximum(np.diag(self._covariance)[:-1], 1e-12)
        trust = model.trials.hints.trust if model.trials.hints else 0.0
        self._crowding = _CROWDING + trust * (_HINTED_CROWDING - _CROWDING)
        boost = (variances + model.noise**2) ** ((1 - self._crowding) * trust)
        self._weights = regrets ** (1 + _FOCUS * (1 - trust) * spent**2) / variances / boost

    def fill(self, round_: Round, rng: np.random.Generator, count: int) -> None:
        """Adds tests, each designed as if the earlier ones of the round had been measured."""
        for point in round_.points:
            self._assume(point)
        left = max(round_.room - count, 0)
        for _ in range(2 * count):
            if round_.room == left:
                return
            point = self._design(round_, rng)
            round_.add(point, repeat=True)
            self._assume(point)

    def _find_companions(self, order: Ints) -> dict[int, int | None]:
        """For each move that the constraints forbid on its own, another that makes it allowed."""
        grid, moves = self._grid, self._moves
        companions: dict[int, int | None] = {}
        checks = _COMPANION_CHECKS
        for move in order.tolist():
            point = grid.moved(self.centre, [moves[move]])
            if grid.allows(point):
                continue
            companions[move] = None
            others = np.flatnonzero(grid.knob[moves] != grid.knob[moves[move]])
            known = [other for other in companions.values() if other in others]
            for other in [*known, *others.tolist()][: max(checks, len(known))]:
                checks -= 1
                if other is not None and grid.allows(grid.moved(point, [moves[other]])):
                    companions[move] = other
                    break
        return companions

    def _assume(self, point: Ints) -> None:
        made = np.append(np.isin(self._moves, point), True).astype(float)
        shared = self._covariance @ made
        self._covariance -= np.outer(shared, shared) / (made @ shared + self._model.noise**2)
        self._hazard = self._hazard * np.where(made[:-1] > 0, _SHARED_HAZARD, 1)

    def _design(self, round_: Round, rng: np.random.Generator) -> Ints:
        """Greedily, the test that removes the most regret, allowing for its chance of failing.

        A test's use is its squared covariance with each move, weighted by that move's regret.
        """
        grid, moves, covariance = self._grid, self._moves, self._covariance
        weights = self._weights * rng.lognormal(0, _JITTER, len(moves))
        scaled = covariance[:-1] * np.sqrt(weights)[:, None]
        use, variance = _Sum(scaled.T @ scaled, 1e-30), _Sum(covariance, self._model.noise**2)
        hazard = self._hazard + self._masking
        free = np.ones(len(moves), dtype=bool)
        point = self.centre
        while (point != self.centre).sum() < self._most_moves:
            rises = use.rises() - self._crowding * variance.rises() - hazard
            rises[~free] = -np.inf
            usable = point is not self.centre and (grid.problem.repeats or round_.is_new(point))
            while rises[move := int(np.argmax(rises))] > (_LEAST_RISE if usable else -np.inf):
                if step := self._allowed_step(point, move, free):
                    break
                rises[move], free[move] = -np.inf, False
            else:
                return point
            point = grid.moved(point, moves[step])
            for move in step:
                use.add(move)
                variance.add(move)
                hazard = hazard + self._failures.pair[moves[move], moves]
                free &= grid.knob[moves] != grid.knob[moves[move]]
        return point

    def _allowed_step(self, point: Ints, move: int, free: np.ndarray) -> list[int]:
        steps, companion = [[move]], self._companions.get(move)
        if companion is not None and free[companion]:
            steps.append([move, companion])
        grid = self._grid
        return next((s for s in steps if grid.allows(grid.moved(point, self._moves[s]))), [])


def _most_moves(model: Sparse) -> float:
    trials = model.trials
    moves = (trials.points[-RECENT:] != trials.recent).sum(axis=1)
    losses = trials.times[-RECENT:] - model.predict(trials.recent[None])
    each = float(np.median(losses / np.maximum(moves, 1)))
    return max(_CLUTTER / max(each, 1e-9), _LEAST_MOVES)


class _Sum:
    """A quadratic form over a growing set of moves, which starts with the matrix's last row."""

    def __init__(self, matrix: Floats, floor: float) -> None:
        self._matrix, self._floor = matrix, floor
        self._total = max(float(matrix[-1, -1]), 0) + floor
        self._steps = 2 * matrix[-1, :-1] + np.diag(matrix)[:-1]

    def rises(self) -> Floats:
        """The log of the factor by which each move would raise it."""
        return np.asarray(np.log(np.maximum(self._total + self._steps, self._floor) / self._total))

    def add(self, move: int) -> None:
        self._total = max(self._total + self._steps[move], self._floor)
        self._steps += 2 * self._matrix[move, :-1]
