"""Runs each of our searches through the exported contract suite, and passes searches as objects."""

import json
from dataclasses import replace

import pytest

from routetune import Space, optimize
from routetune.plugin import ConfigError, Guide, Knob, Problem, Sweep, database
from routetune.search import SEARCHES
from routetune.search.guided import Guided
from routetune.search.sweeps import Fast
from routetune.testing import SearchContract
from tests.knobs import switches

GUIDE = Guide([[{"-k0": "on", "-k1": "on"}, {"-k0": "on"}]], frozenset(["-k0", "-k1"]))
SPACE = switches(3)


def guided(problem):
    return Guided(replace(problem, guide=GUIDE))


class TestOurSearches(SearchContract):
    @pytest.fixture(params=[*SEARCHES, Guided, guided])
    def search(self, request):
        return request.param


class FirstFew(Sweep):
    def __init__(self, count):
        self.count = count

    def propose(self, history, remaining):
        return [] if history else list(self.space.one_at_a_time())[: self.count]


def measure(route):
    return 1 - 0.1 * list(route.values()).count("on")


@pytest.mark.parametrize(
    "search", [Fast, lambda problem: Fast(problem), Fast(Problem(SPACE)), FirstFew(4)]
)
def test_a_search_may_be_a_class_a_function_or_an_instance(search):
    assert optimize(SPACE, measure, search) == optimize(SPACE, measure, "fast")


def test_an_instance_without_a_problem_serves_any_and_cannot_overrun_the_budget():
    search = FirstFew(9)
    assert len(optimize(SPACE, measure, search).trials) == 4
    assert len(optimize(switches(20), measure, search, budget=7).trials) == 7


@pytest.mark.parametrize(
    ("search", "options", "message"),
    [
        (Fast(Problem(switches(2))), {}, "another Problem"),
        (Fast(Problem(SPACE)), {"allowed": lambda _: True}, "another Problem"),
        (7, {}, "a name or a Search"),
        ("fats", {}, "Did you mean 'fast'"),
    ],
)
def test_a_search_that_does_not_fit_is_refused(search, options, message):
    with pytest.raises(ConfigError, match=message):
        optimize(SPACE, measure, search, **options)


@pytest.mark.parametrize(
    ("proposal", "message"),
    [
        (lambda space: [space.make({"-a": "on"})], "proposed -a=on, which is ruled out"),
        (lambda space: [{"-a": "off"}], "not a Route"),
    ],
)
def test_a_search_that_breaks_the_rules_is_stopped_before_it_measures(proposal, message):
    class Careless(Sweep):
        def propose(self, history, remaining):
            return proposal(self.space)

    knobs = database("1", [Knob("-a", "off", ("off", "on"))])
    space = Space.parse("-a=[off|on]", json.dumps(knobs))
    with pytest.raises(ConfigError, match=message):
        optimize(space, pytest.fail, search=Careless, allowed=lambda route: route["-a"] == "off")
