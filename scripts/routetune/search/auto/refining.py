"""Plans rounds by expected improvement under a Gaussian process."""

import numpy as np

from routetune.search.auto.failures import Failures
from routetune.search.auto.grid import Flags, Floats, Grid, Ints
from routetune.search.auto.process import Process
from routetune.search.auto.rounds import Round
from routetune.search.auto.sparse import Sparse, mean_above_zero

# An improvement counts only beyond this many standard deviations of the warped times. Without
# that, the search polishes the first plateau it finds.
_MARGIN = 1.2

_LISTED = 3_000  # points; up to here, all are candidates
_DRAWS, _ELITE, _CLIMBS, _SHORTLIST = 600, 8, 3, 400
_MOST_INTERACTING, _INTERACTING_VALUES = 12, 6


def interacting_knobs(model: Sparse, misfit: bool) -> Flags:
    """The knobs that matter most, if their many values or a poor fit call for a richer model."""
    grid, features = model.grid, model.features
    knobs = np.eye(len(grid.names))[features.knob]
    involved = np.vstack([knobs, knobs[features.pairs].sum(axis=1)])
    live = ((model.draws[:, 1:] != 0) @ involved > 0).mean(axis=0)
    size = (model.draws[:, 1:] ** 2).mean(axis=0) @ involved
    chosen = np.zeros(len(live), dtype=bool)
    chosen[np.argsort(-size * (live > 0.5), kind="stable")[:_MOST_INTERACTING]] = True
    chosen &= live > 0.5
    return chosen & (misfit or (grid.sizes[chosen] - 2).sum() >= _INTERACTING_VALUES)


class Refining:
    """Searches among some knobs. All the points agree on the rest."""

    def __init__(
        self,
        grid: Grid,
        points: Ints,
        times: Floats,
        knobs: Flags,
        failures: Failures,
        rng: np.random.Generator,
    ) -> None:
        self._grid, self._knobs, self._failures, self._rng = grid, knobs, failures, rng
        self._process = Process(grid, points, times, knobs)
        self._elite = points[np.argsort(times, kind="stable")[:_ELITE]]
        self._record = float(self._process.predict(points)[0].min())

    @classmethod
    def within(
        cls, knobs: Flags, centre: Ints, model: Sparse, failures: Failures, rng: np.random.Generator
    ) -> "Refining":
        """Holds the other knobs as in a centre, and takes their effects out of the times."""
        trials = model.trials
        points = np.where(knobs, trials.points, centre)
        times = trials.times - model.predict(trials.points) + model.predict(points)
        return cls(model.grid, points, times, knobs, failures, rng)

    def fill(self, round_: Round, count: int, spent: float) -> None:
        """Adds the most promising points, each as if the earlier ones had met expectations.

        `spent` is the share of the budget that is gone. The margin fades over the second half.
        """
        process = self._process
        goal = self._record - _MARGIN * min(2 * (1 - spent), 1)
        points = self._shortlist(round_, goal)
        means, variances, explained = process.predict(points)
        works = np.exp(-self._failures.hazard(points))
        waiting = np.ones(len(points), dtype=bool)
        for _ in range(min(count, len(points))):
            promise = mean_above_zero(goal - means, np.sqrt(variances)) * works
            row = int(np.argmax(np.where(waiting, promise, -1)))
            round_.add(points[row])
            waiting[row] = False
            shared = process.kernel(points, points[[row]])[:, 0] - explained @ explained[row]
            shared /= np.sqrt(variances[row] + process.nugget)
            explained = np.column_stack([explained, shared])
            variances = np.maximum(variances - shared**2, 1e-12)
            goal = min(goal, means[row])

    def simplified(self, point: Ints, origin: Ints, allowance: float) -> Ints:
        """The point without the changes that, all together, gain less than an allowance."""
        limit = self._process.times(point[None])[0] + allowance / 2
        while True:
            plainer = self._grid.neighbours(point)[origin[point != origin]]
            times = self._process.times(plainer)
            rows = np.argsort(times, kind="stable")[: (times < limit).sum()]
            step = next(filter(self._grid.allows, plainer[rows]), None)
            if step is None:
                return point
            point = step

    def _shortlist(self, round_: Round, goal: float) -> Ints:
        """New, allowed points of high promise: drawn at random, then improved a knob at a time."""
        grid, rng, elite = self._grid, self._rng, self._elite
        if grid.count <= _LISTED and self._knobs.all():
            return self._leaders(grid.everything(), round_, goal)
        parents = elite[rng.integers(len(elite), size=_DRAWS)]
        mutated = self._knobs & (rng.random(parents.shape) < rng.random((_DRAWS, 1)))
        pool = np.where(mutated, grid.random(_DRAWS, rng), parents)
        for _ in range(_CLIMBS):
            near = [grid.neighbours(point)[self._knobs[grid.knob]] for point in elite]
            pool = self._leaders(np.vstack([pool, *near]), round_, goal)
            elite = pool[:_ELITE]
        return pool

    def _leaders(self, points: Ints, round_: Round, goal: float) -> Ints:
        points = points[list({point.tobytes(): row for row, point in enumerate(points)}.values())]
        means, variances, _ = self._process.predict(points)
        promise = mean_above_zero(goal - means, np.sqrt(variances))
        promise *= np.exp(-self._failures.hazard(points))
        rows: list[int] = []
        for row in np.argsort(-promise, kind="stable").tolist():
            if round_.is_new(points[row]) and self._grid.allows(points[row]):
                rows.append(row)
                if len(rows) == _SHORTLIST:
                    break
        return points[rows]
