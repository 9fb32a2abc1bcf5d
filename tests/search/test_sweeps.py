import math
import random

import pytest

from routetune import Space, optimize
from routetune.errors import ConfigError
from tests.knobs import SMALL, switches


def on(route):
    return [int(name[2:]) for name, value in route.items() if value == "on"]


def higher_is_better(route):
    return math.prod(1 - 0.01 * (number + 1) for number in on(route))


def test_mixed_takes_the_ten_best_knobs_and_repeats_no_route():
    routes = [on(route) for route, _ in optimize(switches(12), higher_is_better, "mixed").trials]
    assert len(routes) == len({tuple(route) for route in routes}) == 13 + 1024 - 11
    assert {number for route in routes[13:] for number in route} == set(range(2, 12))


def test_mixed_fast_goes_down_the_bit_masks_of_the_seven_best():
    def second_phase(knobs):
        trials = optimize(switches(knobs), higher_is_better, "mixed-fast").trials
        return [on(route) for route, _ in trials[knobs + 1 :]]

    assert second_phase(3) == [[0, 1, 2], [1, 2], [0, 2], [0, 1]]
    assert len(second_phase(9)) == 120


def test_two_values_of_one_knob_start_no_second_phase():
    space = Space.parse("-a=[on|off] -b=[0|1|2]", SMALL)
    result = optimize(space, lambda route: 10 - int(route["-b"]), "mixed")
    assert (len(result.trials), result.best) == (4, {"-a": "on", "-b": "2"})


def test_noise_neither_fills_the_second_phase_nor_wins():
    def run(seed, **options):
        noise = random.Random(seed)
        return optimize(switches(60), lambda _: noise.lognormvariate(0, 0.01), "mixed", **options)

    ours = [run(seed) for seed in range(40)]
    assert sum(bool(on(result.best)) for result in ours) <= 2
    assert sum(len(result.trials) for result in ours) / 40 < 70
    assert all(on(run(seed, min_gain=0).best) for seed in range(3))


def test_a_plan_too_large_for_no_budget_is_refused_with_its_count():
    with pytest.raises(ConfigError, match="131,072 routes"):
        optimize(switches(17), higher_is_better, "full")
    assert len(optimize(switches(210), higher_is_better, "full", budget=5).trials) == 5


def test_a_budget_never_cuts_the_default_out_of_full():
    space = Space.parse("-a=[off|on] -b=[2|1|0]", SMALL)
    result = optimize(space, lambda route: 1 + int(route["-b"]), "full", budget=2)
    assert result.best == {"-a": "on", "-b": "0"}


@pytest.mark.parametrize("bad", [{"budget": 2.5}, {"batch": 0}, {"seed": None}, {"min_gain": -1}])
def test_a_bad_argument_is_named(bad):
    with pytest.raises(ConfigError, match=next(iter(bad))):
        optimize(switches(2), higher_is_better, **bad)
