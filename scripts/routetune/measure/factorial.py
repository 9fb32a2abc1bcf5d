"""A two-level experiment that grows a build at a time. Each build tells of every change at once."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from routetune.measure.hindsight import Changes, Floats
from routetune.measure.spread import Spread

_CANDIDATES = 300  # for each next route


class Factorial:
    """Every route has all of `base`, and some of the `units`."""

    def __init__(self, base: Changes, units: Sequence[Changes]) -> None:
        self._base, self.units = base, units
        self._rng = np.random.default_rng(0)  # so that a later run asks for the stored routes
        self.routes = [base, base.union(*units)]

    def extend(self) -> Changes:
        """Adds the route of which the earlier ones say the least."""
        table = self._table(self.routes)
        unknown = np.linalg.inv(table.T @ table + 0.01 * np.eye(table.shape[1]))
        offered = self._rng.choice([-1.0, 1.0], (_CANDIDATES, table.shape[1]))
        offered[:, 0] = 1
        signs = offered[np.argmax(((offered @ unknown) * offered).sum(axis=1)), 1:]
        chosen = (unit for unit, sign in zip(self.units, signs, strict=True) if sign > 0)
        self.routes.append(self._base.union(*chosen))
        return self.routes[-1]

    def fit(
        self, taken: Callable[[Changes], Sequence[float]]
    ) -> tuple[Floats, Floats, Spread] | None:
        """Each unit's gain, its error in units of the spread, and the spread, once all show."""
        samples = [(route, log) for route in dict.fromkeys(self.routes) for log in taken(route)]
        table, logs = self._table([r for r, _ in samples]), np.array([log for _, log in samples])
        freedom = len(samples) - table.shape[1]
        if freedom < 1 or np.linalg.matrix_rank(table) < table.shape[1]:
            return None
        inverse = np.linalg.pinv(table)
        left = logs - table @ inverse @ logs
        spread = Spread(math.sqrt(float(left @ left) / freedom), freedom)
        return -2 * (inverse @ logs)[1:], 2 * np.linalg.norm(inverse, axis=1)[1:], spread

    def _table(self, routes: Sequence[Changes]) -> Floats:
        rows = [[1, *(1 if unit <= route else -1 for unit in self.units)] for route in routes]
        return np.array(rows, float).reshape(len(routes), len(self.units) + 1)
