"""Plans rounds by expected improvement under a Gaussian process."""

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from routetune.search.auto.failures import Failures
from routetune.search.auto.grid import Floats, Ints
from routetune.search.auto.process import Process
from routetune.search.auto.rounds import Round
from routetune.search.auto.sparse import mean_above_zero
from routetune.search.auto.trials import Trials

_MOST_ROWS = 250  # the fit is cubic in them
_LISTED = 3_000
_DRAWS, _ELITE, _CLIMBS, _SHORTLIST = 600, 8, 3, 400
_WARP = 0
_SHIFT = 0.5
_EXPLORE = 1.0
_LOCAL = 0
_BLUR = 0.1
_MARGIN = 0.5
_SPAN = 0.0


class Refining:
    def __init__(self, trials: Trials, failures: Failures, rng: np.random.Generator) -> None:
        self.grid, self.failures, self.rng = trials.grid, failures, rng
        order = np.argsort(trials.times, kind="stable")
        half = _MOST_ROWS // 2
        rows = np.concatenate([order[:half], rng.permutation(order[half:])[:half]])
        self.points, self.times = trials.points[rows], trials.times[rows]
        self.targets = _warped(self.times)
        self.process = Process(self.grid, self.points, self.targets)
        fitted = self.process.predict(self.points)[0]
        self.level = float(fitted.min()) - _MARGIN

    def fill(self, round_: Round) -> None:
        """Adds the most promising points, each as if the earlier ones had met expectations."""
        points = self._shortlist(round_)
        if not len(points):
            return
        means, variances, explained = self.process.predict(points)
        works = np.exp(-self.failures.hazard(points))
        level = self.level
        near = (points != self.points[0]).sum(axis=1) <= 1
        while round_.room and works.max() >= 0:
            promise = mean_above_zero(level - means - _SPAN * (round_.room % 2), _EXPLORE * np.sqrt(variances)) * works
            if round_.room <= _LOCAL:
                promise = promise * np.where(near, 1, 1e-9)
            row = int(np.argmax(np.where(works < 0, -1, promise)))
            round_.add(points[row])
            works[row] = -1
            shared = self.process.kernel(points, points[[row]])[:, 0] - explained @ explained[row]
            shared /= np.sqrt(variances[row] + self.process.nugget)
            explained = np.column_stack([explained, shared])
            variances = np.maximum(variances - shared**2, 1e-12)
            level = min(level, means[row])

    def _promise(self, points: Ints) -> Floats:
        means, variances, _ = self.process.predict(points)
        promise = mean_above_zero(self.level - means, _EXPLORE * np.sqrt(variances))
        return np.asarray(promise * np.exp(-self.failures.hazard(points)))

    def _shortlist(self, round_: Round) -> Ints:
        """New, allowed points of high promise: drawn at random, then improved a knob at a time."""
        grid, rng = self.grid, self.rng
        if grid.count <= _LISTED:
            return self._leaders(grid.everything(), round_, _SHORTLIST)
        elite = self.points[:_ELITE]
        parents = elite[rng.integers(len(elite), size=_DRAWS)]
        mutated = rng.random(parents.shape) < rng.random((_DRAWS, 1))
        pool = np.where(mutated, grid.random(_DRAWS, rng), parents)
        for _ in range(_CLIMBS):
            pool = np.vstack([pool, *map(grid.neighbours, elite)])
            pool = self._leaders(pool, round_, _SHORTLIST)
            elite = pool[:_ELITE]
        return np.vstack([pool, self._leaders(grid.neighbours(self.points[0]), round_, 50)])

    def _leaders(self, points: Ints, round_: Round, count: int) -> Ints:
        points = points[list({point.tobytes(): row for row, point in enumerate(points)}.values())]
        rows: list[int] = []
        for row in np.argsort(-self._promise(points), kind="stable").tolist():
            if round_.is_new(points[row]) and self.grid.allows(points[row]):
                rows.append(row)
                if len(rows) == count:
                    break
        return points[rows]


def _warped(times: Floats) -> Floats:
    """Standardised so that differences among fast routes count for more than among slow ones."""
    if _WARP == 0:
        width = _BLUR * times.std() + 0.01
        warped = ndtri(ndtr((times[:, None] - times) / width).mean(axis=1))
    elif _WARP == 3:
        warped = np.minimum(times, np.quantile(times, _SHIFT))
    elif _WARP == 1:
        above = times - times.min()
        warped = np.log(above + _SHIFT * np.median(above) + 0.01)
    else:
        warped = -np.exp(-_SHIFT * (times - times.min()) / (np.median(times) - times.min() + 0.01))
    return np.asarray((warped - warped.mean()) / (warped.std() + 1e-9))
