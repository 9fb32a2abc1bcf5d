"""A history as arrays."""

import math
from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from routetune.search.auto.grid import Flags, Grid, Ints
from routetune.search.base import History

if TYPE_CHECKING:
    from routetune.search.auto.hints import Hints

RECENT, _COMMON = 12, 0.6


class Trials:
    """The timings, as logarithms, and the failures of the routes that lie in a space."""

    def __init__(self, grid: Grid, history: History) -> None:
        self.grid = grid
        self.hints: Hints | None = None
        history = [seen for seen in history if grid.problem.space.contains(seen.route)]
        self.builds = len(history)
        self.seconds = float(np.median([seen.seconds for seen in history] or 0.0))  # of a trial
        points = np.array([grid.point(seen.route) for seen in history], dtype=np.intp)
        points = points.reshape(len(history), len(grid.names))
        worked = np.array([0 < (seen.time_ms or 0) < math.inf for seen in history], dtype=bool)
        timed = [seen for seen, works in zip(history, worked, strict=True) if works]

        self.tried = {point.tobytes() for point in points}
        self.failed = points[~worked]
        self.points = points[worked]
        self.positions = np.flatnonzero(worked)
        self.times = np.log([seen.time_ms or 1.0 for seen in timed])
        self.errors = np.nan_to_num([seen.noise or 0.0 for seen in timed], posinf=1.0)
        self.drift = float(np.std([seen.drift for seen in timed] or 0.0))

        # The rows that share an engine. A timing that they also share is one sample, not several.
        engines: dict[str | bytes, list[int]] = defaultdict(list)
        samples: dict[tuple[str, float | None] | int, list[int]] = defaultdict(list)
        for row, seen in enumerate(timed):
            engines[seen.fingerprint or self.points[row].tobytes()].append(row)
            samples[(seen.fingerprint, seen.time_ms) if seen.fingerprint else row].append(row)
        self.engines = list(engines.values())
        self.original = np.zeros(len(timed), dtype=bool)
        self.original[[rows[0] for rows in samples.values()]] = True

    @cached_property
    def origin(self) -> Ints:
        """The point that changes are counted from: the working one nearest the baseline."""
        if not len(self.points):
            return self.grid.baseline
        return np.asarray(self.points[np.argmin((self.points != self.grid.baseline).sum(axis=1))])

    @cached_property
    def recent(self) -> Ints:
        """What the latest trials have in common, which is the route that they were built around."""
        shares = self.grid.one_hot(self.points[-RECENT:]).sum(axis=0) / RECENT
        return self.grid.moved(self.origin, np.flatnonzero(shares > _COMMON))

    @property
    def guided(self) -> bool:
        """Whether an earlier study is more likely than not to be like this one."""
        return self.hints is not None and self.hints.trust > 0.5

    def rows(self, point: Ints) -> Flags:
        return np.asarray((self.points == point).all(axis=1))

    def twins(self) -> list[tuple[Ints, Ints]]:
        """Pairs of different points with one engine: each with the engine's simplest point."""
        changes = (self.points != self.origin).sum(axis=1)
        pairs = [(min(rows, key=changes.__getitem__), row) for rows in self.engines for row in rows]
        points = self.points
        return [(points[a], points[b]) for a, b in pairs if (points[a] != points[b]).any()]

    def scatter(self) -> tuple[float, int]:
        """The sum of squares among timings of one engine, and its degrees of freedom."""
        groups = [self.times[rows][self.original[rows]] for rows in self.engines if len(rows) > 1]
        return sum(float(g.var()) * len(g) for g in groups), sum(len(g) - 1 for g in groups)
