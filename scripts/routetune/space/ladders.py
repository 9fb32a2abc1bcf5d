"""Turns a survey of a model into ladders: lists of routes, from the fastest to the most accurate.

A survey gives each operator's kinds a `harm`, the squared relative error that it adds to the
model's outputs, and a `saving` in multiplications. Harms roughly add up, so each step of a ladder
makes the one change that removes the most harm for the saving that it gives up.
"""

import heapq
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from routetune.files import Json
from routetune.space.precision import HALVES, KEEP, KINDS, Layout, Operator

_RUNGS = 26  # three rounds of two builds settle so many
_LEAST_HARM = 1e-3  # as a share of the first rung's. Below it, rungs differ only by their saving.


@dataclass(frozen=True)
class _Option:
    choices: dict[str, str]
    harm: float
    saving: float


def ladders(
    layout: Layout,
    survey: Mapping[str, Json],
    free: Collection[str],
    permitted: Callable[[Operator, str], bool],
) -> list[list[dict[str, str]]]:
    """One for int8 and one for each 16-bit type. Only the knobs in `free` are set."""
    parts = [part for part in layout.tunable if part.knob in free]
    halves = [kind for kind in HALVES if kind in layout.kinds]

    def option(operators: list[Operator], kind: str, choices: dict[str, str]) -> _Option:
        rows = [survey[one.knob][kind] for one in operators]
        harm, saving = (sum(row[key] for row in rows) for key in ("harm", "saving"))
        return _Option(choices | {one.knob: kind for one in operators}, harm, saving)

    def usable(one: Operator, kind: str) -> bool:
        return one.knob in free and kind in survey.get(one.knob, {}) and permitted(one, kind)

    found = []
    for half in halves:
        # The light nodes between two operators overflow as readily, so a part moves as one.
        members = [(p, [one for one in p.operators if usable(one, half)]) for p in parts]
        units = [[option(some, half, {p.knob: half})] for p, some in members if some]
        found.append(_ladder(layout, {}, units, free))
    units, start = [], dict[str, str]()
    for part in parts:
        around = next((h for h in halves if all(usable(o, h) for o in part.operators)), KEEP)
        start |= dict.fromkeys((part.knob, *(one.knob for one in part.operators)), around)
        for one in part.operators:
            base = option([one], around, {}) if around != KEEP else _Option({}, 0, 0)
            kinds = [k for k in one.kinds if KINDS[k].dtype == "int8" and usable(one, k)]
            options = (option([one], kind, {}) for kind in kinds)
            units.append([_Option(o.choices, o.harm, o.saving - base.saving) for o in options])
    found.append(_ladder(layout, start, units, free))
    return [ladder for ladder in found if ladder]


def _ladder(
    layout: Layout, start: dict[str, str], units: list[list[_Option]], free: Collection[str]
) -> list[dict[str, str]]:
    """Each unit takes one of its options, or stays as in `start`."""
    hulls = [hull for options in units if len(hull := _hull(options)) > 1]
    if not hulls:
        return []
    states = list(_descent(hulls))[:-1]
    harms = [sum(option.harm for option in state) for state in states]
    savings = [sum(option.saving for option in state) for state in states]
    floor = _LEAST_HARM * harms[0] + 1e-300
    # Rungs are spread evenly along the curve of saving against the order of the harm.
    places = [
        math.log((harms[0] + floor) / (harm + floor)) / -math.log(_LEAST_HARM)
        + (1 - saving / savings[0])
        for harm, saving in zip(harms, savings, strict=True)
    ]
    step = max(places[-1], 1e-9) / (_RUNGS - 1)
    kept = {int(place / step): at for at, place in reversed(list(enumerate(places)))}
    plain = layout.choices({}) | start
    return [
        layout.spelling(plain | {k: v for o in states[at] for k, v in o.choices.items()}, free)
        for at in sorted(kept.values())
    ]


def _hull(options: list[_Option]) -> list[_Option]:
    """From the greatest saving down to none, each step a worse bargain than the one before."""
    left = [*(option for option in options if option.saving > 0), _Option({}, 0, 0)]
    hull = [max(left, key=lambda option: (option.saving, -option.harm))]
    while left := [option for option in left if option.saving < hull[-1].saving]:
        hull.append(max(left, key=lambda option: _bargain(hull[-1], option)))
    return hull


def _bargain(before: _Option, after: _Option) -> float:
    return (before.harm - after.harm) / (before.saving - after.saving)


def _descent(hulls: list[list[_Option]]) -> Iterator[list[_Option]]:
    state = [hull[0] for hull in hulls]
    steps = [(-_bargain(*hull[:2]), unit, 1) for unit, hull in enumerate(hulls)]
    heapq.heapify(steps)
    yield list(state)
    while steps:
        _, unit, at = heapq.heappop(steps)
        state[unit] = hulls[unit][at]
        yield list(state)
        if at + 1 < len(hulls[unit]):
            heapq.heappush(steps, (-_bargain(*hulls[unit][at : at + 2]), unit, at + 1))
