"""Finds a few changes that make a default route work, by testing groups of them at once."""

import math
from collections.abc import Generator, Iterator, Sequence

from routetune.space.knobs import Knob

Changes = dict[str, str]
Asking = Generator[Changes, bool, Changes]  # is sent whether each route that it yields works
_GROUPS = 12


def repair(knobs: Sequence[Knob]) -> Asking:
    """Returns changes of which none can be left out, or none if nothing works."""
    for group in _groups(knobs):
        if (yield group):
            return (yield from _needed({}, group))
    return {}


def _groups(knobs: Sequence[Knob]) -> Iterator[Changes]:
    """An optimization is the likeliest cause, so first all of those are switched off."""
    if off := {k.name: "off" for k in knobs if k.default == "on" and "off" in (k.values or ())}:
        yield off
    singles = [(k.name, value) for k in knobs for value in k.values or () if value != k.default]
    if len(singles) > _GROUPS:
        count = max(_GROUPS, math.isqrt(len(singles)))
        # A knob's values stand together in the list, and so go to different groups.
        yield from (dict(singles[first::count]) for first in range(count))
    yield from ({name: value} for name, value in singles)


def _needed(given: Changes, group: Changes) -> Asking:
    """The changes of a group that are needed in addition to `given`, which fails alone."""
    if len(group) == 1:
        return group
    pairs = list(group.items())
    first, second = dict(pairs[: len(pairs) // 2]), dict(pairs[len(pairs) // 2 :])
    for half in (first, second):
        if (yield given | half):
            return (yield from _needed(given, half))
    first = yield from _needed(given | second, first)
    return first | (yield from _needed(given | first, second))
