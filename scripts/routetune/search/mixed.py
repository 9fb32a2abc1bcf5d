"""trtexec's searches that take two rounds: `fast`, then combinations of the positive knobs."""

import math
from abc import abstractmethod
from collections.abc import Iterable

import pandas as pd

from routetune.search.base import History, Problem
from routetune.search.sweeps import Fast, faster
from routetune.space.route import Route


def positive_knobs(problem: Problem, history: History) -> dict[str, str]:
    """Each knob that helps on its own, with its best value, from the fastest down."""
    space = problem.space
    first_phase = [seen for seen in history if len(space.changes(seen.route)) <= 1]
    position = {term.name: place for place, term in enumerate(space.terms)}
    gains = pd.DataFrame(
        [
            (seen.time_ms, position[name], value, name)
            for seen in faster(problem, first_phase, false_alarms=1)
            for name, value in space.changes(seen.route).items()
        ],
        columns=["time_ms", "position", "value", "knob"],
    )
    ranked = gains.sort_values(["time_ms", "position", "value"]).drop_duplicates("knob")
    return dict(zip(ranked["knob"], ranked["value"], strict=True))


class _TwoPhases(Fast):
    one_round = False

    def propose(self, history: History, remaining: int | None) -> list[Route]:
        if first_phase := super().propose(history, remaining):
            return first_phase
        positive = positive_knobs(self.problem, history)
        if len(positive) < 2:
            return []
        return self.untried(*self.second_phase(positive), history, remaining)

    @abstractmethod
    def second_phase(self, positive: dict[str, str]) -> tuple[Iterable[Route], int]:
        """The routes of phase 2, and how many they are."""


class Mixed(_TwoPhases):
    """Every combination of all the values of the ten best knobs."""

    def second_phase(self, positive: dict[str, str]) -> tuple[Iterable[Route], int]:
        top = list(positive)[:10]
        terms = [term for term in self.space.terms if term.name in top]
        return self.space.combinations(terms), math.prod(len(term.values) for term in terms)


class MixedFast(_TwoPhases):
    """Every subset of the seven best changes, those with the fastest change first."""

    def second_phase(self, positive: dict[str, str]) -> tuple[Iterable[Route], int]:
        slowest_first = list(positive.items())[:7][::-1]
        routes = [
            self.space.make(dict(c for bit, c in enumerate(slowest_first) if mask >> bit & 1))
            for mask in reversed(range(2 ** len(slowest_first)))
            if mask.bit_count() >= 2
        ]
        return routes, len(routes)
