"""The effect of each change, with an interval."""

import math

import numpy as np

from routetune.search.auto.choice import Choice
from routetune.search.base import Effect

_RESOLUTION = 0.003  # in log time: the model takes an effect as small as this for none
_SIGMAS = 1.96


def ranking(choice: Choice) -> list[Effect]:
    """What each change does on average, for those that were part of a route that worked."""
    model, grid, trials = choice.model, choice.model.grid, choice.model.trials
    levels = np.setdiff1d(trials.points, grid.baseline)
    table = model.features.table(np.vstack([grid.baseline, grid.neighbours(grid.baseline)[levels]]))
    contrasts = table[1:] - table[0]
    means = contrasts @ model.mean
    lows, highs = np.quantile(contrasts @ model.draws.T, [0.025, 0.975], axis=1)
    # Where the model misses, it may miss at both of the routes that an effect compares.
    slack = _SIGMAS * math.sqrt(2) * model.noise if choice.misfit else _RESOLUTION
    lows, highs = np.minimum(lows, means) - slack, np.maximum(highs, means) + slack
    changes = [grid.levels[level] for level in levels]
    effects = [
        Effect(knob, value, math.exp(mean), math.exp(low), math.exp(high))
        for (knob, value), mean, low, high in zip(changes, means, lows, highs, strict=True)
    ]
    return sorted(effects, key=lambda effect: effect.ratio)
