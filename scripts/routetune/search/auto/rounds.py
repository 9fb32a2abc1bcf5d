"""Collects the routes of one round."""

import numpy as np

from routetune.search.auto.grid import Ints
from routetune.search.auto.trials import Trials

_LISTABLE = 100_000  # routes; a space of up to so many can be searched for its last allowed one
_DRAWS = 5_000


class Round:
    """Takes only points that are allowed, and new unless a repeat is both wanted and permitted."""

    def __init__(self, trials: Trials, size: int) -> None:
        self.grid, self.size = trials.grid, size
        self.points: list[Ints] = []
        self._taken = set(trials.tried)

    @property
    def room(self) -> int:
        return self.size - len(self.points)

    def is_new(self, point: Ints) -> bool:
        return point.tobytes() not in self._taken

    def add(self, point: Ints, repeat: bool = False) -> bool:
        wanted = self.is_new(point) or (repeat and self.grid.problem.repeats)
        if not (self.room > 0 and wanted and self.grid.allows(point)):
            return False
        self.points.append(point)
        self._taken.add(point.tobytes())
        return True

    def fill_at_random(self, rng: np.random.Generator, around: Ints | None = None) -> None:
        """Fills the round from the whole space, or at any distance from a point."""
        grid = self.grid
        if grid.count <= _LISTABLE and around is None:
            points = rng.permutation(grid.everything())
        else:
            points = grid.random(_DRAWS, rng)
        if around is not None:
            share = float(len(around)) ** -rng.random((_DRAWS, 1))
            points = np.where(rng.random(points.shape) < share, points, around)
        for point in points:
            if not self.room:
                return
            self.add(point)
