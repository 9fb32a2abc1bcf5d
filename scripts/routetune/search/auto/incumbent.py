"""The best route that the sparse model knows, and the routes that put it to the test."""

import numpy as np

from routetune.search.auto.failures import Failures
from routetune.search.auto.grid import Floats, Ints
from routetune.search.auto.regression import LOSSES
from routetune.search.auto.sparse import Sparse

LEAST_GAIN = 0.002  # in log time: what a change must gain to be worth shipping
_CAUTION = 0.2  # standard deviations that it must gain on top, to keep doubtful changes out
_PROVEN = 0.75  # the chance that a change is a gain, for it to stay in the plain route
_FAILURE = 0.05  # in log time: the price of a unit of hazard
_SUSPECT = 0.3  # the chance that a change fails or is a loss, for it to have been held against it


def incumbent(model: Sparse, failures: Failures) -> Ints:
    """The allowed point of the least expected time, where each change has a price."""
    grid, features, origin = model.grid, model.features, model.trials.origin
    # What each level does at the anchor, beside the origin's level of its knob.
    near = features.table(grid.neighbours(features.anchor))
    alone = near - near[origin[grid.knob]]
    prices = LEAST_GAIN + _CAUTION * np.sqrt(model.variance(alone))
    prices[origin] = 0
    far = features.table(grid.neighbours(origin)) - features.table(origin[None])
    promising = np.minimum(alone @ model.mean, far @ model.mean) < 0
    strong = features.pairs[np.abs(model.mean[1 + features.singles :]) > LEAST_GAIN]

    def cost(points: Ints) -> Floats:
        price = prices[points].sum(axis=1) + _FAILURE * failures.hazard(points)
        return np.asarray(model.predict(points) + price)

    def steps(point: Ints) -> Ints:
        """The point, then those a knob or an interacting pair away, then the promising part."""
        singles = grid.neighbours(point)[promising | (point != origin)[grid.knob]]
        joined = [[features.nearest_level(feature, point) for feature in pair] for pair in strong]
        parted = [origin[features.knob[pair]] for pair in strong]
        pairs = [grid.moved(point, levels) for levels in (*joined, *parted)]
        return np.vstack([point, singles, *pairs, np.where(promising[point], point, origin)])

    def descend(point: Ints) -> Ints:
        while True:
            points = steps(point)
            costs = cost(points)
            better = np.argsort(costs, kind="stable")[: (costs < costs[0] - 1e-9).sum()]
            step = next(filter(grid.allows, points[better]), None)
            if step is None:
                return point
            point = step

    measured = model.trials.points
    ends = np.stack([descend(origin), descend(measured[np.argmin(cost(measured))])])
    return np.asarray(ends[np.argmin(cost(ends))])


def plain(model: Sparse, point: Ints, chance: float = _PROVEN) -> Ints:
    """The point without the changes whose chance of being a gain is lower than this."""
    origin, table = model.trials.origin, model.features.table
    undone = model.grid.neighbours(point)[origin]
    gains = (table(point[None]) - table(undone)) @ model.draws.T < 0
    return np.where(gains.mean(axis=1) > chance, point, origin)


def second_chances(model: Sparse, failures: Failures, centre: Ints) -> Ints:
    """On their own, the changes that did badly but were always tried beside one gain of a centre.

    Such a change may clash with that gain, and be the better of the two.
    """
    grid, trials = model.grid, model.trials
    alone = grid.neighbours(trials.origin)
    losses = model.features.held(alone) @ model.chance[LOSSES, 1 : 1 + model.features.singles].T
    suspect = np.maximum(losses.sum(axis=1), -np.expm1(-failures.single)) > _SUSPECT
    held = grid.one_hot(np.vstack([trials.points, trials.failed]))
    apart = held.T @ (1 - held[:, centre[centre != trials.origin]])
    return np.asarray(alone[suspect & (apart == 0).any(axis=1)])
