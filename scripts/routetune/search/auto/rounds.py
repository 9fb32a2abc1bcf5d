"""Collects the routes of one round."""

from itertools import islice

import numpy as np

from routetune.search.auto.grid import Ints
from routetune.search.auto.trials import Trials

_LISTABLE = 100_000  # routes; a space of up to so many can be searched for its last allowed one
_DRAWS, _CHOICE = 10_000, 200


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
        """Fills the round with points from all over the space, which share few values."""
        if not self.room:
            return
        grid = self.grid
        listable = grid.count <= _LISTABLE
        drawn = rng.permutation(grid.everything()) if listable else grid.random(_DRAWS, rng)
        usable = (point for point in drawn if self.is_new(point) and grid.allows(point))
        pool = np.array(list(islice(usable, self.room + _CHOICE)))
        while self.room and len(pool):
            uses = np.bincount(np.ravel(self.points).astype(np.intp), minlength=len(grid.levels))
            row = int(np.argmin(uses[pool].sum(axis=1)))
            self.add(pool[row])
            pool = np.delete(pool, row, axis=0)

    def fill_around(self, centre: Ints, rng: np.random.Generator) -> None:
        """Fills the round with points as often near a centre as far from it."""
        points = self.grid.random(_DRAWS, rng)
        share = float(len(centre)) ** -rng.random((_DRAWS, 1))
        for point in np.where(rng.random(points.shape) < share, points, centre):
            if not self.room:
                return
            self.add(point)
