"""Plans rounds of group tests around the best route that the sparse model can name."""

import numpy as np

from routetune.search.auto.failures import Failures
from routetune.search.auto.grid import Floats, Ints
from routetune.search.auto.rounds import Round
from routetune.search.auto.sparse import Sparse

PASSENGER = 0.002  # in log time: what a change must gain to be worth shipping
_FAILURE = 0.05  # in log time: what the search gives up to avoid a unit of hazard

# To a linear model, a test of many doubtful changes is worth no more than a test of one. Sparsity
# makes it worth more, and an exponent below 1 on the variance of the outcome allows for that.
_CROWDING = 0.65
_UNMODELLED = 0.02  # the hazard, for a change that matters, of masking the others in its test
_CAUTION = 0.5
_JITTER = 0.3
_HAZARD = 1.0
_POWER = 1.0


def incumbent(model: Sparse, failures: Failures) -> Ints:
    """The allowed point with the least expected time, where each change has a small price."""
    grid, features, origin = model.grid, model.features, model.trials.origin

    def cost(points: Ints) -> Floats:
        price = prices[points].sum(axis=1) + _FAILURE * failures.hazard(points)
        return np.asarray(model.predict(points) + price)

    def descend(point: Ints) -> Ints:
        while True:
            pairs = [
                grid.moved(point, [features.nearest_level(feature, point) for feature in pair])
                for pair in strong
            ] + [grid.moved(point, origin[features.knob[pair]]) for pair in strong]
            points = np.vstack([point, grid.neighbours(point)[promising | (point != origin)[grid.knob]], *pairs])
            costs = cost(points)
            better = np.argsort(costs, kind="stable")[: (costs < costs[0] - 1e-9).sum()]
            step = next((points[row] for row in better if grid.allows(points[row])), None)
            if step is None:
                return point
            point = step

    alone = features.table(grid.neighbours(origin)) - features.table(origin[None])
    prices = PASSENGER + _CAUTION * np.sqrt(model.variance(alone))
    prices[origin] = 0
    promising = alone @ model.mean < 0
    strong = features.pairs[np.abs(model.mean[1 + features.singles :]) > PASSENGER]
    measured = model.trials.points
    ends = np.stack([descend(origin), descend(measured[np.argmin(cost(measured))])])
    best: Ints = ends[np.argmin(cost(ends))]
    return best


class Screening:
    """A move sets one level in the incumbent. A test makes several moves at once."""

    def __init__(self, model: Sparse, failures: Failures) -> None:
        self.model, self.failures, self.grid = model, failures, model.grid
        self.centre = centre = incumbent(model, failures)
        self._moves = moves = np.setdiff1d(np.arange(len(self.grid.levels)), centre)
        base = model.features.table(centre[None])
        contrasts = model.features.table(self.grid.neighbours(centre)[moves]) - base
        self._hazard = failures.single[moves] + failures.pair[np.ix_(moves, centre)].sum(axis=1)
        inert = model.inert(contrasts)
        self._doubt = 1 - inert

        # The regret of a move is what knowing its effect would be worth.
        undoes = np.isin(moves, model.trials.origin)
        gain = model.expected_gain(contrasts) + PASSENGER * inert * undoes
        self.regrets: Floats = gain * np.exp(-self._hazard)
        rows = np.vstack([contrasts, base])
        self._covariance = rows @ model.covariance @ rows.T
        self._weights = self.regrets**_POWER / np.maximum(np.diag(self._covariance)[:-1], 1e-12)

    def fill(self, round_: Round, rng: np.random.Generator) -> None:
        """Adds tests, each designed as if the earlier ones of the round had been measured."""
        for point in round_.points:
            self._assume(point)
        for _ in range(2 * round_.room):
            if not round_.room:
                return
            point = self._design(round_, rng)
            round_.add(point, repeat=True)
            self._assume(point)

    def _assume(self, point: Ints) -> None:
        made = np.append(np.isin(self._moves, point), True).astype(float)
        shared = self._covariance @ made
        self._covariance -= np.outer(shared, shared) / (made @ shared + self.model.noise**2)
        # Two tests that share a fatal change are both lost.
        self._hazard = self._hazard * np.where(made[:-1] > 0, _SHARED, 1)

    def _design(self, round_: Round, rng: np.random.Generator) -> Ints:
        """Greedily, the test that removes the most regret, allowing for its chance of failing."""
        grid, moves, covariance = self.grid, self._moves, self._covariance
        weights = self._weights * rng.lognormal(0, _JITTER, len(moves))
        useful = (covariance[:-1].T * weights) @ covariance[:-1]
        own_use, own_variance = np.diag(useful)[:-1], np.diag(covariance)[:-1]
        cross_use, cross_variance = useful[-1, :-1].copy(), covariance[-1, :-1].copy()
        use, variance = useful[-1, -1], max(covariance[-1, -1], 0) + self.model.noise**2
        hazard = _HAZARD * self._hazard + _UNMODELLED * self._doubt
        free = np.ones(len(moves), dtype=bool)
        point = self.centre
        while True:
            uses = np.maximum(use + 2 * cross_use + own_use, 1e-30)
            variances = np.maximum(variance + 2 * cross_variance + own_variance, 1e-12)
            rises = np.log(uses / max(use, 1e-30)) - _CROWDING * np.log(variances / variance)
            rises = np.where(free, rises - hazard, -np.inf)
            done = round_.is_new(point) or (point is not self.centre and grid.problem.repeats)
            floor = 1e-4 if done and point is not self.centre else -np.inf
            while rises[move := int(np.argmax(rises))] > floor:
                if grid.allows(moved := grid.moved(point, [moves[move]])):
                    break
                rises[move], free[move] = -np.inf, False
            else:
                return point
            point, use, variance = moved, uses[move], variances[move]
            cross_use += useful[move, :-1]
            cross_variance += covariance[move, :-1]
            hazard = hazard + self.failures.pair[moves[move], moves]
            free &= grid.knob[moves] != grid.knob[moves[move]]


_SHARED = 1.5
