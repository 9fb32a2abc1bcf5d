"""What every search must do."""

import math
from collections.abc import Callable

import pytest

from routetune.errors import ConfigError
from routetune.search.base import Observation, Problem, Search
from routetune.search.loop import optimize, searcher
from routetune.space.expression import Term
from routetune.space.knobs import Knob
from routetune.space.space import Space

_VALUES = ("off", "on")
_SPACE = Space([Term(Knob(f"-k{n}", "off", _VALUES), _VALUES, fixed=False) for n in range(6)])
Given = str | Callable[[Problem], Search]


def _time(route: dict[str, str]) -> float:
    return math.prod(0.95 - 0.01 * int(name[2:]) for name in route if route[name] == "on")


class SearchContract:
    """A subclass has the fixture `search`, which gives what `optimize` takes.

    The knobs are the switches -k0 to -k5, which are off by default.
    """

    def test_it_keeps_to_its_budget_and_constraints_and_repeats_itself(self, search: Given) -> None:
        result, again = (
            optimize(_SPACE, _time, search, budget=11, allowed=lambda route: route["-k4"] == "off")
            for _ in range(2)
        )
        assert 1 < len(result.trials) <= 11
        assert all(len(route) == 6 and route["-k4"] == "off" for route, _ in result.trials)
        assert (result.best, result.best_ms) in result.trials
        assert _time(result.best) < 1
        assert result == again

    @pytest.mark.parametrize("failure", [None, math.nan, 0, -1.0, math.inf])
    def test_the_default_wins_where_all_else_fails(self, search: Given, failure: float) -> None:
        result = optimize(_SPACE, lambda route: failure if _time(route) < 1 else 1, search, 20)
        assert "on" not in result.best.values()

    def test_a_route_that_is_ruled_out_is_never_returned(self, search: Given) -> None:
        with pytest.raises(ConfigError, match="ruled out"):
            optimize(_SPACE, _time, search, allowed=lambda _: False)

    def test_it_ends_and_can_be_made_anew_for_each_round(self, search: Given) -> None:
        """As the workflow does, which also builds no route twice."""
        problem, history = Problem(_SPACE, batch=4, repeats=False), list[Observation]()
        kept = searcher(search, problem)
        while routes := searcher(search, problem).propose(history, None):
            assert routes == kept.propose(history, None)
            assert len(searcher(search, problem).propose(history, 1)) <= 1
            assert not (kept.one_round and history)
            history += [Observation(route, _time(_SPACE.values(route))) for route in routes]
            assert len({seen.route for seen in history}) == len(history)
