import math

import numpy as np
import pytest

from routetune.search import create_search
from routetune.search.base import Guide, Observation, Problem
from routetune.space.precision import SCREEN
from routetune.space.space import Space
from tests.knobs import database

LEVELS = [str(number) for number in range(26)]
SWITCHES = {f"k{number}": ("[on|off]", "off") for number in range(30)}
SPACE = Space.parse(
    " ".join([f"-level=[{'|'.join(LEVELS)}]", *(f"-{name}=[on|off]" for name in SWITCHES)]),
    database(level=(f"[none|{'|'.join(LEVELS)}]", "none"), **SWITCHES),
)
GUIDE = {"candidates": [[{"-level": level} for level in LEVELS]], "steered": frozenset(["-level"])}


def searched(measure, budget=None, **guide):
    search = create_search("auto", Problem(SPACE, batch=4, repeats=False, guide=Guide(**guide)))
    history, rng = [Observation(SPACE.baseline, 10.0, 0.005)], np.random.default_rng(0)
    while budget != len(history) and (
        routes := search.propose(history, budget and budget - len(history))
    ):
        for route in routes:
            assert route not in [seen.route for seen in history]
            ms = measure(route.as_dict())
            history.append(Observation(route, ms and ms * math.exp(rng.normal(0, 0.005)), 0.005))
    tried = [seen.route.as_dict() for seen in history]
    return search.best(history).as_dict(), tried


def timing(route, first_accurate=0):
    level = int(route.get("-level", 40))
    if level < first_accurate:
        return None
    return (4 + 0.15 * level) * (0.8 if "-k3" in route else 1) * (1.2 if "-k9" in route else 1)


@pytest.mark.parametrize("first", [0, 1, 7, 25, 26])
def test_the_fastest_accurate_rung_is_found_in_few_builds(first):
    best, tried = searched(lambda route: timing(route, first), **GUIDE)
    assert best["-k3"] == "on" and best.get("-level", "26") == str(first)
    assert sum(set(route) == {"-level"} for route in tried) <= (2 if first == 0 else 8)


@pytest.mark.parametrize("barred_ms, goes_on", [(9.0, True), (12.0, False)])
def test_a_precision_that_gains_no_time_is_given_up(barred_ms, goes_on):
    search = create_search("auto", Problem(SPACE, batch=4, repeats=False, guide=Guide(**GUIDE)))
    history = [
        Observation(SPACE.baseline, 10.0),
        Observation(SPACE.make({"-level": "0"}), None, barred_ms=barred_ms),
        Observation(SPACE.make({"-level": "17"}), 10.5),
    ]
    assert ("-level" in search.propose(history, None)[0].as_dict()) == goes_on


def test_survivors_of_a_part_are_confirmed_on_the_whole():
    best, tried = searched(timing, part=1, **GUIDE)
    assert best == {"-k3": "on", "-level": "0"}
    assert sum(SCREEN not in route for route in tried) <= 6 < len(tried) / 2


def test_a_change_that_spoils_only_the_whole_is_left_out():
    def measure(route):
        if "-k5" in route:
            return 0.7 * timing(route) if SCREEN in route else None
        return timing(route)

    assert searched(measure, part=1, **GUIDE)[0] == {"-k3": "on", "-level": "0"}


def test_the_whole_is_screened_where_the_part_alone_fails():
    best, tried = searched(
        lambda route: None if SCREEN in route else timing(route), part=1, **GUIDE
    )
    assert best.items() >= {"-k3": "on", "-level": "0"}.items()
    assert sum(SCREEN in route for route in tried) <= 4


@pytest.mark.parametrize("budget", [2, 5, 14, 20])
def test_the_budget_holds_and_the_last_build_is_of_the_whole(budget):
    _, tried = searched(timing, budget, part=1, **GUIDE)
    assert len(tried) <= budget and SCREEN not in tried[-1]
