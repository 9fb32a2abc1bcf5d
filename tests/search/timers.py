"""Functions for `optimize` to tune, over the switches of `tests.knobs`."""

import math
import random


def on(route):
    return {int(name[2:]) for name, value in route.items() if value == "on"}


def timer(factors, fatal=(), noise=0.01, seed=0):
    """A key of `factors` or an item of `fatal` is the switches that must all be on."""
    luck = random.Random(seed)

    def measure(route):
        if any(on(route) >= set(cause) for cause in fatal):
            return None
        ms = math.prod(factor for key, factor in factors.items() if on(route) >= set(key))
        return ms * luck.lognormvariate(0, noise)

    return measure
