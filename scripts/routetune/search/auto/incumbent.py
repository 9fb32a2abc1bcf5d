"""The best route that the sparse model can name, measured or not."""

import numpy as np

from routetune.search.auto.failures import Failures
from routetune.search.auto.grid import Floats, Ints
from routetune.search.auto.sparse import Sparse

LEAST_GAIN = 0.002  # in log time: what a change must gain to be worth shipping
_CAUTION = 0.5  # standard deviations that it must gain on top, to keep doubtful changes out
_PROVEN = 0.75  # the chance that a change is a gain, for it to stay in the plain route
_FAILURE = 0.05  # in log time: the price of a unit of hazard


def incumbent(model: Sparse, failures: Failures) -> Ints:
    """The allowed point of the least expected time, where each change has a price."""
    grid, features, origin = model.grid, model.features, model.trials.origin
    alone = features.table(grid.neighbours(origin)) - features.table(origin[None])
    prices = LEAST_GAIN + _CAUTION * np.sqrt(model.variance(alone))
    prices[origin] = 0
    promising = alone @ model.mean < 0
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
    best: Ints = ends[np.argmin(cost(ends))]
    return best


def plain(model: Sparse, point: Ints, chance: float = _PROVEN) -> Ints:
    """The point without the changes whose chance of being a gain is lower than this."""
    origin, table = model.trials.origin, model.features.table
    undone = model.grid.neighbours(point)[origin]
    gains = (table(point[None]) - table(undone)) @ model.draws.T < 0
    return np.where(gains.mean(axis=1) > chance, point, origin)
