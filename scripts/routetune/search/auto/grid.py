"""Routes as vectors of integers, so that the models can treat many at once."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from routetune.search.base import History, Problem
from routetune.space.expression import Term
from routetune.space.route import Route

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]
FeatureKey = tuple[str, str, str, str]  # a knob, its value at the origin, and the ends of a run

_MOST_LEVELS = 500  # the models are cubic in them
_LEAST_QUOTA = 6
_FEW_KNOBS = 20  # up to here, any knob may matter and interact, and there is nothing to screen
_ORDERED_FROM = 4  # values; with fewer, a number is as likely to name a mode as an amount


class Grid:
    """The knobs that vary. A level is one value of one knob, and levels are numbered throughout.

    A point is a route, as the level of each knob. Numeric values are in ascending order, and
    `places` says where each lies in its list, from 0 to 1.
    """

    def __init__(self, problem: Problem, history: History, rng: np.random.Generator) -> None:
        self.problem = problem
        terms = [term for term in problem.space.terms if term.alternatives]
        whole = [_ordered(term) for term in terms]
        kept = _kept(terms, whole, history, rng)
        values = [[listed[i] for i in some] for listed, some in zip(whole, kept, strict=True)]
        self.places = [some / (len(listed) - 1) for listed, some in zip(whole, kept, strict=True)]
        self.names = [term.name for term in terms]
        self.few = len(terms) <= _FEW_KNOBS
        self.numbers = [_numbers(listed) for listed in values]
        self.sizes = np.array([len(listed) for listed in values], dtype=np.intp)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.knob = np.repeat(np.arange(len(terms)), self.sizes)
        self.levels = [(t.name, v) for t, listed in zip(terms, values, strict=True) for v in listed]
        inert = problem.inert.union(*(s.idle for s in history if s.route == problem.space.baseline))
        self.inert = np.array([name in inert for name in self.names], dtype=bool)
        self.idle = np.array([name in problem.idle for name in self.names], dtype=bool) | self.inert
        self.count = math.prod(len(listed) for listed in values)
        self._level = {pair: level for level, pair in enumerate(self.levels)}
        self.baseline = np.array([self._level[t.name, t.baseline] for t in terms], dtype=np.intp)
        self._allowed: dict[bytes, bool] = {}

    def point(self, route: Route) -> Ints:
        changes = self.problem.space.changes(route)
        return self.moved(self.baseline, [self._level[pair] for pair in changes.items()])

    def route(self, point: Ints) -> Route:
        changed = point[point != self.baseline].tolist()
        return self.problem.space.make(dict(self.levels[level] for level in changed))

    def allows(self, point: Ints) -> bool:
        if self.problem.allowed is None:
            return True
        key = point.tobytes()
        if key not in self._allowed:
            self._allowed[key] = self.problem.allows(self.route(point))
        return self._allowed[key]

    def moved(self, point: Ints, levels: Iterable[int]) -> Ints:
        moved = point.copy()
        for level in levels:
            moved[self.knob[level]] = level
        return moved

    def neighbours(self, point: Ints) -> Ints:
        """For each level, the point with that level set."""
        levels = np.arange(len(self.levels))
        points = np.tile(point, (len(levels), 1))
        points[levels, self.knob] = levels
        return points

    def one_hot(self, points: Ints) -> Floats:
        table = np.zeros((len(points), len(self.levels)))
        np.put_along_axis(table, points, 1.0, axis=1)
        return table

    def random(self, count: int, rng: np.random.Generator) -> Ints:
        return self.starts + rng.integers(self.sizes, size=(count, len(self.sizes)))

    def everything(self) -> Ints:
        return self.starts + np.indices(self.sizes.tolist()).reshape(len(self.sizes), self.count).T


def _kept(
    terms: list[Term], whole: list[list[str]], history: History, rng: np.random.Generator
) -> list[Ints]:
    """The indices of the values that are in play for one round: all, unless they are too many.

    A long list keeps the values tried, an even spread, a random one, and those halfway between the
    fastest route's value and its neighbours.
    """
    sizes = np.array([len(listed) for listed in whole])
    if sizes.sum() <= _MOST_LEVELS:
        return [np.arange(size) for size in sizes]
    quotas = range(_MOST_LEVELS, _LEAST_QUOTA, -1)
    quota = next((q for q in quotas if np.minimum(sizes, q).sum() <= _MOST_LEVELS), _LEAST_QUOTA)
    tried = frozenset().union(*(seen.route.changes for seen in history))
    fastest = min(history, key=lambda seen: seen.time_ms or math.inf, default=None)
    best = {} if fastest is None else fastest.route.as_dict()
    kept = []
    for term, listed in zip(terms, whole, strict=True):
        some = {i for i, v in enumerate(listed) if v == term.baseline or (term.name, v) in tried}
        some |= set(np.linspace(0, len(listed) - 1, quota, dtype=int).tolist())
        if best.get(term.name) in listed:
            at = listed.index(best[term.name])
            below = max((i for i in some if i < at), default=at)
            above = min((i for i in some if i > at), default=at)
            some |= {(below + at) // 2, (at + above) // 2}
        kept.append(np.array(sorted(some | {int(rng.integers(len(listed)))})))
    return kept


def _ordered(term: Term) -> list[str]:
    values = [term.baseline, *term.alternatives]
    return values if _numbers(values) is None else sorted(values, key=float)


def _numbers(values: list[str]) -> Floats | None:
    try:
        numbers = np.array([float(value) for value in values])
    except ValueError:
        return None
    return numbers if np.isfinite(numbers).all() else None


class Features:
    """The terms of the sparse model: single changes, runs of ordered values, and pairs of those.

    A single feature is 0 at the origin. A pair is 0 wherever either of the two is as at the anchor,
    so the single effects are those at the anchor. Column 0 of a table is the intercept.
    """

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
        self.keys: list[FeatureKey] = [
            (*grid.levels[origin[grid.knob[low]]], grid.levels[low][1], grid.levels[high - 1][1])
            for low, high in spans
        ]
        self.pairs: Ints = np.zeros((0, 2), dtype=np.intp)
        self.anchor = origin

    def held(self, points: Ints) -> Flags:
        levels = points[:, self.knob]
        return np.asarray((self._low <= levels) & (levels < self._high))

    def table(self, points: Ints) -> Floats:
        held = self.held(points)
        moved = held.astype(np.int8) - self.held(self.anchor[None])
        both = moved[:, self.pairs[:, 0]] * moved[:, self.pairs[:, 1]]
        return np.hstack([np.ones((len(points), 1)), held, both])

    def nearest_level(self, feature: int, point: Ints) -> int:
        """The level closest to a point's at which a single feature holds."""
        level = point[self.knob[feature]]
        return int(np.clip(level, self._low[feature], self._high[feature] - 1))
