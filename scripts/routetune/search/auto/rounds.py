"""Collects the routes of one round."""

import numpy as np

from routetune.search.auto.grid import Ints
from routetune.search.auto.trials import Trials

_LISTABLE = 100_000  # routes; a space of up to so many can be searched for its last allowed one
_DRAWS = 10_000


class Round:
    """Takes only points that are allowed, and new unless a repeat is both wanted and permitted."""

    def __init__(self, trials: Trials, size: int) -> None:
        self.grid, self.size = trials.grid, size
        self.points: list[Ints] = []
        self._taken = set(trials.tried)

    @property
    def room(self) -> int:
        return max(self.size - len(self.points), 0)

    def is_new(self, point: Ints) -> bool:
        return point.tobytes() not in self._taken

    def add(self, point: Ints, repeat: bool = False) -> bool:
        wanted = self.is_new(point) or (repeat and self.grid.problem.repeats)
        if not (self.room and wanted and self.grid.allows(point)):
            return False
        self.points.append(point)
        self._taken.add(point.tobytes())
        return True

    def fill_evenly(self, rng: np.random.Generator) -> None:
        """Fills the round with points from all over the space."""
        if self.room:
            grid = self.grid
            listable = grid.count <= _LISTABLE
            self._fill(rng.permutation(grid.everything()) if listable else grid.random(_DRAWS, rng))

    def fill_around(self, centre: Ints, rng: np.random.Generator) -> None:
        """Fills the round with points as often near a centre as far from it."""
        points = self.grid.random(_DRAWS, rng)
        share = float(len(centre)) ** -rng.random((_DRAWS, 1))
        self._fill(np.where(rng.random(points.shape) < share, points, centre))

    def _fill(self, points: Ints) -> None:
        for point in points:
            if not self.room:
                return
            self.add(point)
