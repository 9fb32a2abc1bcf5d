import pytest

from routetune import optimize
from routetune.errors import ConfigError
from tests.knobs import space_of, switches
from tests.search.timers import on, timer

SPACE = switches(60)
FACTORS = {(3,): 0.8, (40,): 0.9, (17,): 0.9, (5,): 1.3, (6,): 1.2}
FATAL = [(41,), (9,)]


@pytest.fixture(scope="module")
def earlier():
    return optimize(SPACE, timer(FACTORS, FATAL), "mixed-fast")


def test_it_keeps_what_still_helps_and_drops_what_has_turned(earlier):
    now = timer(FACTORS | {(17,): 1.1}, FATAL, seed=1)
    result = optimize(SPACE, now, budget=12, batch=4, start_from=[earlier])
    assert on(result.best) == {3, 40}


def test_a_hint_is_never_taken_for_a_measurement(earlier):
    result = optimize(SPACE, timer({}, seed=1), budget=9, start_from=[earlier])
    assert on(result.best) == set()
    assert all(effect.high > 0.98 for effect in result.effects)


@pytest.mark.thorough
def test_it_finds_the_gains_that_an_earlier_study_denies(earlier):
    now = timer({(5,): 0.8, (41,): 0.85, (3,): 1.3, (40,): 1.1}, [(17,)], seed=1)
    assert on(optimize(SPACE, now, start_from=[earlier]).best) == {5, 41}


@pytest.mark.thorough
def test_the_earlier_study_may_have_had_other_knobs(earlier):
    result = optimize(switches(30), timer(FACTORS, FATAL, seed=1), budget=9, start_from=[earlier])
    assert on(result.best) == {3, 17}


def test_with_few_knobs_the_earlier_winner_is_among_the_first_routes():
    space = space_of({name: ([str(size) for size in range(9)], "0") for name in ("-x", "-y")})

    def measure(route):
        return 1 if route == {"-x": "7", "-y": "2"} else 2

    first = optimize(space, measure, "full")
    result = optimize(space, measure, budget=4, start_from=[first])
    assert first.best in [route for route, _ in result.trials]


@pytest.mark.parametrize("wrong", ["results", ["results"], 3, [None]])
def test_only_results_can_be_started_from(wrong):
    with pytest.raises(ConfigError, match="start_from takes a list of what optimize returned"):
        optimize(SPACE, timer({}), start_from=wrong)
