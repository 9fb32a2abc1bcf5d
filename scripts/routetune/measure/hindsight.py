"""What a search's own trials say of the winner's changes, whichever search it was.

It is a least-squares fit with a term for each of those changes. Other changes, and pairs of the
winner's, get a term where the trials call for one. An effect that is missed widens the spread, so
the spread is an upper estimate of how far builds of one route differ.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from scipy.special import betainc

from routetune.measure.spread import Spread

Changes = frozenset[tuple[str, str]]

_MOST_TRIALS = 600  # those nearest to the winner
_WEAK_TERMS = 12  # in a row, after which no more are tried
_IDLE_TERMS = 0.02  # that may be expected to get in by chance
_EXACT = 1e-7


class Hindsight:
    """`times` are logarithms, and each is of another build. A unit is set or left as a whole."""

    def __init__(self, times: Mapping[Changes, float], units: Sequence[Changes]) -> None:
        winner = frozenset().union(*units)
        routes = sorted(times, key=lambda route: (len(route ^ winner), sorted(route)))
        routes, self.tried = routes[:_MOST_TRIALS], frozenset(times)
        changes = sorted(frozenset().union(*self.tried))
        self.changes = max(len(changes), 1)  # that had the chance to look good
        others = [frozenset([change]) for change in changes if frozenset([change]) not in units]
        logs = np.array([times[route] for route in routes])

        def extended(terms: list[Changes], offered: Sequence[Changes]) -> list[Changes]:
            added = _forward(_table(routes, terms), _table(routes, offered), logs)
            return [*terms, *(offered[place] for place in added)]

        # The large effects are found first, while the winner's idle changes cost no freedom.
        large = extended([frozenset()], [*units, *others])
        self.promising = [unit for unit in units if unit in large]
        pairs = [one | other for one, other in combinations(self.promising, 2)]
        large = extended(large, [*units, *others, *pairs])
        self._terms = extended(list(dict.fromkeys([*large, *units])), others)
        self._table = _table(routes, self._terms)
        self._inverse, self._logs = np.linalg.pinv(self._table, rcond=1e-9), logs
        left = logs - self._table @ self._inverse @ logs
        freedom = len(routes) - round(float(np.trace(self._inverse @ self._table)))
        deviation = max(math.sqrt(float(left @ left) / max(freedom, 1)), _EXACT)
        self.spread = Spread(deviation, freedom) if freedom else Spread()

    def gain(self, ours: Changes, theirs: Changes) -> tuple[float, float]:
        """How much faster `ours` is, and the error of that in units of the spread."""
        first, second = _table([ours, theirs], self._terms)
        weights = (second - first) @ self._inverse
        told_apart = np.allclose(weights @ self._table, second - first, atol=1e-6)
        error = float(np.linalg.norm(weights)) if told_apart else math.inf
        return float(weights @ self._logs), error


Floats = np.typing.NDArray[np.float64]


def _table(routes: Sequence[Changes], terms: Sequence[Changes]) -> Floats:
    rows = [[term <= route for term in terms] for route in routes]
    return np.array(rows, float).reshape(len(routes), len(terms))


def _forward(fixed: Floats, offered: Floats, logs: Floats) -> list[int]:
    """Forward selection. One large effect can hide the next, so it looks on past a weak term."""
    projection = fixed @ np.linalg.pinv(fixed, rcond=1e-9)
    offered, left = offered - projection @ offered, logs - projection @ logs
    freedom, count = len(logs) - round(float(np.trace(projection))), offered.shape[1]
    added, kept, unexplained = list[int](), 0, left @ left
    for remaining in range(freedom - 1, max(freedom // 2 - 1, 0), -1):
        sizes = (offered**2).sum(axis=0)
        if left @ left < _EXACT**2 or (sizes <= _EXACT).all() or len(added) - kept >= _WEAK_TERMS:
            break
        shares = np.where(sizes > _EXACT, (left @ offered) ** 2 / np.maximum(sizes, _EXACT), -1)
        added.append(best := int(np.argmax(shares)))
        column = offered[:, best] / math.sqrt(sizes[best])
        left, offered = (
            left - column * (column @ left),
            offered - np.outer(column, column @ offered),
        )
        # The terms since the last that was kept are tested together, as the best of all such sets.
        terms = len(added) - kept
        chance = betainc(remaining / 2, terms / 2, min(1.0, (left @ left) / unexplained))
        if chance * math.comb(count, terms) < _IDLE_TERMS:
            kept, unexplained = len(added), left @ left
    return added[:kept]
