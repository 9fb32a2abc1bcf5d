"""Splits the samples into the few that a search sees and the rest, which confirm its winner."""

import math
from collections.abc import Sequence
from random import Random

_MOST_SEARCHED = 32
_FEWEST_TO_SPLIT = 4


def held_out(digests: Sequence[str]) -> tuple[list[int], list[int]]:
    """The places of the searched samples and of the others. A copy of a sample is in neither."""
    distinct = sorted({name: at for at, name in reversed(list(enumerate(digests)))}.values())
    if len(distinct) < _FEWEST_TO_SPLIT:
        return distinct, []
    # By chance and not by place, since a folder is often sorted by class, length or date.
    Random(0).shuffle(distinct)
    count = min(math.ceil(len(distinct) / 2), _MOST_SEARCHED)
    return sorted(distinct[:count]), distinct[count:]
