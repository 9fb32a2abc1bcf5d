"""Tests again, before the search ends, the changes that few trials have cleared.

A gain and a loss of like size cancel in a group test, and the model then takes both for nothing.
"""

import math

import numpy as np

from routetune.search.auto.failures import Failures
from routetune.search.auto.grid import Ints
from routetune.search.auto.rounds import Round
from routetune.search.auto.sparse import Sparse

_LOOKS = 3  # working trials that a change must have been in
_LIKELY = 0.5
_SAFE = 0.1  # a hazard


def look_again(
    round_: Round, model: Sparse, failures: Failures, centre: Ints, rng: np.random.Generator
) -> None:
    grid, trials, table = model.grid, model.trials, model.features.table
    alone = ((trials.points != trials.origin) & (trials.points != centre)).sum(axis=1) <= 1
    looks = np.where(alone, _LOOKS, 1) @ grid.one_hot(trials.points)
    for plain, twin in trials.twins():  # nothing cancels where the engine is the same
        looks[plain[twin != plain]] = looks[twin[twin != plain]] = _LOOKS
    inert = model.inert(table(grid.neighbours(centre)) - table(centre[None])) > _LIKELY
    open_ = inert & (looks < _LOOKS) & (failures.single < _SAFE)
    open_ &= ~grid.idle[grid.knob] & (grid.sizes[grid.knob] <= _LOOKS + 1)
    open_[centre] = open_[trials.origin] = False
    levels, size = rng.permutation(np.flatnonzero(open_)), 2 * math.isqrt(len(grid.names))
    groups = max(math.ceil(len(levels) / size), min(len(levels), 2))
    for first in range(groups):
        round_.add(grid.moved(centre, levels[first::groups]))
