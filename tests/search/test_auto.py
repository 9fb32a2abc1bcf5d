import math
import os
import random
import subprocess
import sys

import numpy as np
import pytest

from routetune import optimize
from routetune.search import create_search
from routetune.search.auto.grid import Grid
from routetune.search.auto.stopping import Stopping
from routetune.search.auto.trials import Trials
from routetune.search.base import Observation, Problem
from routetune.search.closing import timely_round
from tests.knobs import space_of, switches
from tests.project import ROOT
from tests.runtime_study import RuntimeStudy
from tests.search.timers import on, timer


def test_it_finds_the_few_that_help_in_fewer_builds_than_there_are_knobs():
    factors = {(3,): 0.8, (40,): 0.9, (77,): 0.93, (5,): 1.3, (6,): 1.1, (50,): 1.05}
    result = optimize(switches(120), timer(factors, fatal=[(41,), (90,)]))
    assert on(result.best) & {knob for (knob,) in factors} == {3, 40, 77}
    assert len(on(result.best)) <= 4  # noise may add one, which a study does not credit
    assert result.best in [route for route, _ in result.trials]
    assert len(result.trials) < 80

    assert [effect.knob for effect in result.effects[:3]] == ["-k3", "-k40", "-k77"]
    first = result.effects[0]
    assert 0.75 < first.low < 0.8 < first.high < 0.85


def test_it_takes_one_of_two_that_spoil_each_other_or_fail_together():
    factors = {(1,): 0.8, (2,): 0.88, (1, 2): 1.4, (10,): 0.85, (11,): 0.93}
    result = optimize(switches(40), timer(factors, fatal=[(10, 11)]), budget=64)
    assert on(result.best) == {1, 10}


@pytest.mark.parametrize("knobs", [4, 40])
def test_noise_does_not_win(knobs):
    results = [optimize(switches(knobs), timer({}, seed=s), budget=24, seed=s) for s in range(5)]
    assert not any(on(result.best) for result in results)


@pytest.mark.thorough
def test_it_follows_ordered_values_within_the_constraints():
    sizes = [str(size) for size in range(1, 41)]
    space = space_of({"-x": (sizes, "1"), "-y": (sizes, "1")})

    def allowed(route):
        return int(route["-x"]) + int(route["-y"]) <= 40

    def measure(route):
        return 1 + math.hypot(int(route["-x"]) - 29, int(route["-y"]) - 8) / 20

    result = optimize(space, measure, budget=50, allowed=allowed)
    assert all(allowed(route) for route, _ in result.trials)
    assert measure(result.best) < 1.08  # 5 of the 780 routes are


def test_it_finds_a_working_route_where_the_default_fails():
    result = optimize(switches(30), lambda route: 1.0 if 7 in on(route) else None, budget=30)
    assert 7 in on(result.best)


def test_it_gives_up_where_everything_fails():
    result = optimize(switches(30), lambda _: None)
    assert result.best_ms is None
    assert len(result.trials) < 100


@pytest.mark.parametrize("batch", [1, 5, 64])
def test_a_round_fills_the_devices_and_depends_only_on_the_history(batch):
    problem, measure = Problem(switches(100), batch, seed=3), timer({(3,): 0.8})
    search, history = create_search("auto", problem), []
    for _ in range(2):
        routes = search.propose(history, None)
        assert routes == create_search("auto", problem).propose(history, None)
        assert len(routes) == batch or (history and len(routes) < batch)
        history += [Observation(route, measure(problem.space.values(route))) for route in routes]


def test_another_process_proposes_the_same_routes():
    code = (
        "from tests.runtime_study import RuntimeStudy as S;"
        "print([seen.route.id for seen in S(0).tune('auto')[1]])"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second


def test_a_sweeps_trials_leave_it_little_to_do():
    space, measure = switches(60), timer({(3,): 0.8, (40,): 0.9, (5,): 1.3})
    history = [Observation(route, measure(space.values(route))) for route in space.one_at_a_time()]
    search = create_search("auto", Problem(space))
    while routes := search.propose(history, None):
        history += [Observation(route, measure(space.values(route))) for route in routes]
    assert on(space.values(search.best(history))) == {3, 40}
    assert len(history) <= 61 + 16


def test_idle_knobs_are_tried_as_one_group():
    idle = frozenset(f"-k{number}" for number in range(20))
    routes = create_search("auto", Problem(switches(50), idle=idle)).propose([], None)
    assert idle in [set(route.as_dict()) for route in routes]


def test_with_fingerprints_it_needs_no_repeats_and_stops_by_itself():
    study = RuntimeStudy(1)
    best, history = study.tune("auto")
    assert len({seen.route for seen in history}) == len(history) < 43  # of 87 for `fast`
    assert best.as_dict()["-int8"] == "on"
    assert len(best.changes) <= 4


def builds_until_it_stops(space, measure, before=(), **facts):
    search, history = create_search("auto", Problem(space, batch=4, repeats=False)), [*before]
    while routes := search.propose(history, None):
        history += [Observation(route, measure(space.values(route)), **facts) for route in routes]
    return on(space.values(search.best(history))), len(history)


def test_knobs_that_the_builder_calls_idle_cost_few_builds_and_are_still_tried():
    factors, idle = {(3,): 0.8, (70,): 0.8, (5,): 1.2}, {f"-k{n}" for n in range(10, 100)}
    found, builds = builds_until_it_stops(switches(100), timer(factors), idle=frozenset(idle))
    assert found == {3, 70}
    assert builds <= 24


def test_slow_builds_must_promise_more_unless_a_budget_has_been_set():
    space = switches(24)
    grid = Grid(Problem(space, batch=4), [], np.random.default_rng(0))

    def tolerance(seconds, remaining=None):
        trials = Trials(grid, [Observation(space.baseline, 1.0, seconds=seconds)])
        return Stopping(trials, remaining).tolerance()

    assert tolerance(60) - tolerance(0) == pytest.approx(0.004)  # 0.1% a minute
    assert tolerance(3600) - tolerance(0) == pytest.approx(0.01)
    assert tolerance(3600, remaining=20) == tolerance(0, remaining=20)


def test_a_gain_that_a_loss_has_cancelled_is_found():
    space, measure = switches(24), timer({(3,): 0.9, (4,): 1 / 0.9}, noise=0.002)
    groups = [(), *(range(first, first + 3) for first in range(0, 24, 3))] * 2
    routes = [space.make({f"-k{number}": "on" for number in group}) for group in groups]
    history = [Observation(route, measure(space.values(route))) for route in routes]
    assert builds_until_it_stops(space, measure, history)[0] & {3, 4} == {3}


def test_a_leading_group_test_is_built_again_without_its_changes_of_no_effect():
    space, measure = switches(40), timer({(3,): 0.8}, noise=0)
    search = create_search("auto", Problem(space, repeats=False))
    history = [Observation(route, measure(space.values(route))) for route in space.one_at_a_time()]
    history = [seen for seen in history if seen.time_ms == 1]
    for first in range(4, 40, 6):
        group = space.make({f"-k{number}": "on" for number in (3, *range(first, first + 6))})
        history.append(Observation(group, 0.8))
    assert space.make({"-k3": "on"}) in search.propose(history, None)


def test_devices_that_would_be_idle_get_tests():
    space, measure = switches(24), timer({(3,): 0.8}, noise=0)
    routes = [route for route in space.one_at_a_time() if route.as_dict() != {"-k3": "on"}]
    routes += [space.make({"-k3": "on", f"-k{number}": "on"}) for number in (1, 2)]
    history = [Observation(route, measure(space.values(route))) for route in routes * 2]
    alone, beside = (
        create_search("auto", Problem(space, slots=slots)).propose(history, None)
        for slots in (1, 4)
    )
    assert (len(alone), len(beside)) == (1, 4)
    assert alone[0] in beside


def test_before_a_deadline_it_builds_the_gains_together():
    space, measure = switches(100), timer({(3,): 0.8, (4,): 0.8})
    routes = [space.baseline, *(space.make({name: "on"}) for name in ("-k3", "-k4"))]
    history = [Observation(route, measure(space.values(route))) for route in routes * 2]
    search, both = create_search("auto", Problem(space)), space.make({"-k3": "on", "-k4": "on"})
    assert timely_round(search, history, None, turns=1.5) == [both]
    assert both not in timely_round(search, history, None, turns=100)


@pytest.mark.thorough
def test_it_goes_on_for_longer_where_many_changes_hurt_or_fail():
    luck = random.Random(0)
    factors = {(number,): 1 + luck.uniform(0.02, 0.3) for number in range(0, 100, 3)}
    factors |= {(1,): 0.85, (50,): 0.9, (97,): 0.95}
    result = optimize(switches(100), timer(factors, fatal=[(n,) for n in range(4, 40, 6)]))
    assert on(result.best) >= {1, 50, 97}
    assert len(result.trials) <= 101
