"""Turns a sensitivity analysis into lists of precision candidates, from fastest to most accurate.

The operators' errors roughly add up. So each step down a list makes the one change that removes
the most error for the saving that it gives up.
"""

import heapq
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate

from routetune.space.precision import FLOAT16_KINDS, KEEP, KINDS, Layout, Operator, Sensitivities

_MOST_CANDIDATES = 26  # three rounds of two builds can search a list of this length
_LEAST_ERROR = 1e-3  # as a share of the first candidate's. Below it, only the saving counts.
_RUIN = 1e-2  # a squared relative error that no 16-bit type's rounding explains
# Which of these families is fastest depends on the device, so each has a list of its own.
_FAMILIES = (
    [name for name, kind in KINDS.items() if kind.plain == "int8"],
    ["fp8"],
    [name for name, kind in KINDS.items() if kind.weights_only],
)


@dataclass(frozen=True)
class _Option:
    choices: dict[str, str]
    error: float
    saving: float


def candidate_lists(
    layout: Layout,
    sensitivities: Sensitivities,
    free: Collection[str],
    permitted: Callable[[Operator, str], bool],
) -> list[list[dict[str, str]]]:
    """One for each 16-bit type and each family of kinds. Only the knobs in `free` are set."""
    parts = [part for part in layout.tunable if part.knob in free]
    floats = [kind for kind in FLOAT16_KINDS if kind in layout.kinds]

    def option(operators: list[Operator], kind: str, choices: dict[str, str]) -> _Option:
        rows = [sensitivities[one.knob][kind] for one in operators]
        error, saving = sum(row["harm"] for row in rows), sum(row["saving"] for row in rows)
        return _Option(choices | {one.knob: kind for one in operators}, error, saving)

    def usable(one: Operator, kind: str) -> bool:
        return one.knob in free and kind in sensitivities.get(one.knob, {}) and permitted(one, kind)

    found = []
    for kind in floats:
        # The light nodes between two operators overflow as readily, so a part moves as one.
        members = [(p, [one for one in p.operators if usable(one, kind)]) for p in parts]
        units = [[option(some, kind, {p.knob: kind})] for p, some in members if some]
        found.append(_candidates(layout, {}, units, free))
    for family in _FAMILIES:
        units, start = [], dict[str, str]()
        for part in parts:
            kinds = {one.knob: [k for k in family if usable(one, k)] for one in part.operators}
            rows = [[sensitivities[knob][k] for k in some] for knob, some in kinds.items()]
            worst = sum(max((row["harm"] for row in some), default=math.inf) for some in rows)
            # A 16-bit type that does more harm than quantizing would spoil every candidate.
            whole = (k for k in floats if all(usable(one, k) for one in part.operators))
            fitting = (k for k in whole if option(part.operators, k, {}).error <= min(worst, _RUIN))
            around = next(fitting, KEEP)
            start |= dict.fromkeys((part.knob, *kinds), around)
            for one in part.operators:
                base = option([one], around, {}) if around != KEEP else _Option({}, 0, 0)
                options = (option([one], kind, {}) for kind in kinds[one.knob])
                units.append([_Option(o.choices, o.error, o.saving - base.saving) for o in options])
        found.append(_candidates(layout, start, units, free))
    return list(filter(None, found))


def _candidates(
    layout: Layout, start: dict[str, str], units: list[list[_Option]], free: Collection[str]
) -> list[dict[str, str]]:
    """Each unit takes one of its options, or stays as in `start`."""
    hulls = [hull for options in units if len(hull := _hull(options)) > 1]
    if not hulls:
        return []
    moves, first = list(_descent(hulls))[:-1], [hull[0] for hull in hulls]
    changes = [(hulls[unit][at - 1], hulls[unit][at]) for unit, at in moves]
    error, saving = sum(one.error for one in first), sum(one.saving for one in first)
    errors = [max(e, 0) for e in accumulate((b.error - a.error for a, b in changes), initial=error)]
    savings = list(accumulate((b.saving - a.saving for a, b in changes), initial=saving))
    floor = _LEAST_ERROR * errors[0] + 1e-300
    # Candidates are spread evenly along the curve of saving against the logarithm of the error.
    places = [
        math.log((errors[0] + floor) / (error + floor)) / -math.log(_LEAST_ERROR)
        + (1 - saving / savings[0])
        for error, saving in zip(errors, savings, strict=True)
    ]
    step = max(places[-1], 1e-9) / (_MOST_CANDIDATES - 1)
    kept = {int(place / step): at for at, place in reversed(list(enumerate(places)))}
    plain = layout.choices({}) | start
    routes = []
    for count in sorted(kept.values()):
        state = dict.fromkeys(range(len(hulls)), 0) | dict(moves[:count])
        chosen = {k: v for unit, at in state.items() for k, v in hulls[unit][at].choices.items()}
        routes.append(layout.spelling(plain | chosen, free))
    return routes


def _hull(options: list[_Option]) -> list[_Option]:
    """The convex hull of error against saving, from the greatest saving down to none."""
    left = [*(option for option in options if option.saving > 0), _Option({}, 0, 0)]
    hull = [max(left, key=lambda option: (option.saving, -option.error))]
    while left := [option for option in left if option.saving < hull[-1].saving]:
        hull.append(max(left, key=lambda option: _error_per_saving(hull[-1], option)))
    return hull


def _error_per_saving(before: _Option, after: _Option) -> float:
    return (before.error - after.error) / (before.saving - after.saving)


def _descent(hulls: list[list[_Option]]) -> Iterator[tuple[int, int]]:
    """Each move, as a unit and its new place in its hull."""
    steps = [(-_error_per_saving(*hull[:2]), unit, 1) for unit, hull in enumerate(hulls)]
    heapq.heapify(steps)
    while steps:
        _, unit, at = heapq.heappop(steps)
        yield unit, at
        if at + 1 < len(hulls[unit]):
            heapq.heappush(steps, (-_error_per_saving(*hulls[unit][at : at + 2]), unit, at + 1))
