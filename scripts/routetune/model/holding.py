"""Splits the samples into the few that a search sees and the rest, which confirm its winner."""

import math
from collections.abc import Collection, Sequence
from random import Random
from typing import NamedTuple

from routetune.model.scenes import Scene, at_declared_shapes, of_declared_shapes
from routetune.model.tensors import Tensors

_MOST_SEARCHED = 32
_FEWEST_TO_SPLIT = 4
_MADE_TO_CONFIRM = 8  # at each declared shape that no sample has


class Split(NamedTuple):
    searched: list[int]  # places among the samples
    held_out: list[int]
    made_for_search: list[Tensors]
    made_to_confirm: list[Tensors]


def held_out(digests: Sequence[str], wanted: Collection[int] = ()) -> tuple[list[int], list[int]]:
    """The places of the searched samples and of the others. A copy of a sample is in neither."""
    distinct = sorted({name: at for at, name in reversed(list(enumerate(digests)))}.values())
    if len(distinct) < _FEWEST_TO_SPLIT:
        return distinct, []
    # By chance and not by place, since a folder is often sorted by class, length or date.
    Random(0).shuffle(distinct)
    distinct.sort(key=lambda at: at not in wanted)
    count = max(min(math.ceil(len(distinct) / 2), _MOST_SEARCHED), len(wanted))
    return sorted(distinct[:count]), distinct[count:]


def split(
    scenes: Sequence[Scene],
    samples: Sequence[Tensors],
    digests: Sequence[str],
    real: Sequence[Tensors],
    declared: bool,
) -> Split:
    """`samples` are those of all the scenes, and `declared` says whether the config has shapes."""
    places, given = {id(sample): at for at, sample in enumerate(samples)}, set(map(id, real))
    # Batches stacked for one shape of a mix have the rows of another's, which must count only once.
    own = [scene for scene in scenes if id(scene.samples[0]) in given] or scenes[:1]
    counted = list({places[id(sample)]: None for scene in own for sample in scene.samples})
    ends = [of_declared_shapes(one.profiles, one.samples) for one in own] if declared else []
    wanted = {places[id(sample)] for found in ends for sample in found}
    chosen = held_out(
        [digests[at] for at in counted], {n for n, at in enumerate(counted) if at in wanted}
    )
    searched, held = ([counted[n] for n in group] for group in chosen)

    def made(sources: Sequence[int], most: int) -> list[Tensors]:
        pool = [samples[at] for at in sources]
        each = (at_declared_shapes(scene, pool, most) for scene in scenes if declared)
        return [sample for found in each for sample in found]

    return Split(searched, held, made(searched, 1), made(counted, _MADE_TO_CONFIRM) if held else [])
