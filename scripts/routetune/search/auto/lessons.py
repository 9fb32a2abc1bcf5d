"""What the trials of earlier studies say of each change."""

from collections import defaultdict
from functools import lru_cache
from operator import attrgetter, itemgetter

import numpy as np

from routetune.search.auto.failures import Failures
from routetune.search.auto.grid import Grid, Ints
from routetune.search.auto.hints import Hints, Lesson
from routetune.search.auto.sparse import Sparse
from routetune.search.auto.trials import Trials
from routetune.search.base import Earlier, History, Problem
from routetune.space.expression import Term
from routetune.space.knobs import Knob
from routetune.space.space import Space

_EFFORT = 4
_LIKELY_PAIR = 0.1
_MOST_LEADERS = 50


def informed(grid: Grid, history: History, earlier: tuple[Earlier, ...]) -> Trials:
    """A history as arrays, with the hints of the earlier studies."""
    trials = Trials(grid, history)
    if (learned := lessons(earlier)) and grid.names:
        trials.hints = Hints(learned, trials)
    return trials


@lru_cache(maxsize=32)
def lessons(earlier: tuple[Earlier, ...]) -> tuple[Lesson, ...]:
    """Each study is read in the light of those before it, which it may have started from."""
    if not earlier:
        return ()
    *before, last = earlier
    rng = np.random.default_rng(0)
    grid = Grid(Problem(_space(last)), last.history, rng)
    trials = informed(grid, last.history, tuple(before))
    if len(trials.times) < 2 or not grid.names:
        return lessons(tuple(before))
    model = Sparse(trials, rng, _EFFORT, anchored=False)
    features, fatal = model.features, -np.expm1(-Failures(trials).single)
    chances = model.chance[:, 1:].T
    paired = zip(features.pairs.tolist(), chances[features.singles :], strict=True)
    lesson = Lesson(
        effects=dict(zip(features.keys, chances, strict=False)),
        pairs={
            (features.keys[first], features.keys[second]): chance
            for (first, second), chance in paired
            if chance.sum() > _LIKELY_PAIR
        },
        fatal=dict(zip(grid.levels, fatal.tolist(), strict=True)),
    )
    return (*lessons(tuple(before)), lesson)


def leaders(grid: Grid, count: int) -> list[Ints]:
    """The fastest routes of the earlier studies by turns, with the values that this one has."""
    level = {pair: number for number, pair in enumerate(grid.levels)}
    ranked = []
    for study in reversed(grid.problem.earlier):
        timed = sorted((seen for seen in study.history if seen.time_ms), key=attrgetter("time_ms"))
        routes = [{**study.defaults, **seen.route.as_dict()} for seen in timed[:_MOST_LEADERS]]
        ranked += list(enumerate(routes))
    points = (
        grid.moved(grid.baseline, [level[pair] for pair in values.items() if pair in level])
        for _, values in sorted(ranked, key=itemgetter(0))
    )
    return list({point.tobytes(): point for point in points if grid.allows(point)}.values())[:count]


def _space(study: Earlier) -> Space:
    """Of the values that it tried. A knob that the present study lacks still explains its times."""
    values = defaultdict(set)
    for name, value in frozenset().union(*(seen.route.changes for seen in study.history)):
        values[name].add(value)
    knobs = (Knob(name, study.defaults.get(name, ""), None) for name in sorted(values))
    return Space([Term(knob, tuple(sorted(values[knob.name])), fixed=False) for knob in knobs])
