"""The terms of the sparse model: single changes, runs of ordered values, and pairs of those."""

import numpy as np

from routetune.search.auto.grid import Floats, Grid, Ints

_ORDERED_FROM = 4  # values; with fewer, a number is as likely to name a mode as an amount


class Features:
    """Each feature is 0 at the origin. Column 0 of a table is the intercept."""

    def __init__(self, grid: Grid, origin: Ints) -> None:
        self._grid = grid
        spans = [(level, level + 1) for level in range(len(grid.levels)) if level not in origin]
        for knob, numbers in enumerate(grid.numbers):
            if numbers is not None and len(numbers) >= _ORDERED_FROM:
                start, end = int(grid.starts[knob]), int(grid.starts[knob]) + len(numbers)
                spans += [(start, level + 1) for level in range(start + 1, origin[knob])]
                spans += [(level, end) for level in range(origin[knob] + 1, end - 1)]
        self._low, self._high = np.array(spans, dtype=np.intp).reshape(-1, 2).T
        self.knob: Ints = grid.knob[self._low]
        self.singles = len(spans)
        self.pairs: Ints = np.zeros((0, 2), dtype=np.intp)

    def table(self, points: Ints) -> Floats:
        levels = points[:, self.knob]
        held = (self._low <= levels) & (levels < self._high)
        both = held[:, self.pairs[:, 0]] & held[:, self.pairs[:, 1]]
        return np.hstack([np.ones((len(points), 1)), held, both])

    def nearest_level(self, feature: int, point: Ints) -> int:
        """The level closest to a point's at which a single feature holds."""
        level = point[self.knob[feature]]
        return int(np.clip(level, self._low[feature], self._high[feature] - 1))
