import random
from itertools import pairwise
from statistics import fmean

import pytest

from routetune.measure.verdict import Finalist, decide
from tests.knobs import switches
from tests.simulation import simulate

RUNS = 200


@pytest.mark.parametrize("knobs", [5, pytest.param(200, marks=pytest.mark.thorough)])
def test_false_wins_are_rare_and_a_3_percent_gain_is_found(knobs):
    space = switches(knobs)
    assert sum(bool(simulate(space, {}, seed)[0]) for seed in range(RUNS)) <= 0.05 * RUNS

    outcomes = [simulate(space, {"-k2": 1.03}, seed) for seed in range(RUNS)]
    wins = [verdict for changes, verdict, _ in outcomes if "-k2" in changes]
    assert len(wins) >= 0.9 * RUNS
    assert sum(v.interval[0] <= 1.03 <= v.interval[1] for v in wins) >= 0.88 * len(wins)


def entrants(**times):
    return {name: Finalist(frozenset([(name, "on")]), ms) for name, ms in times.items()}


def timer(true_ms, noise=0.01):
    luck = random.Random(0)
    return lambda names: {name: true_ms[name] * luck.lognormvariate(0, noise) for name in names}


def test_a_change_that_contributes_nothing_is_left_out():
    good, idle = ("-good", "on"), ("-idle", "on")
    finalists = {
        "both": Finalist(frozenset([good, idle]), 8),
        "one": Finalist(frozenset([good]), 8),
    }
    assert decide("d", finalists, timer({"d": 10, "both": 7.99, "one": 8})).winner == "one"
    assert decide("d", finalists, timer({"d": 10, "both": 7, "one": 8})).winner == "both"


def test_min_gain_is_the_least_that_counts():
    finalists, times = entrants(a=9.98), {"d": 10, "a": 9.98}
    assert decide("d", finalists, timer(times, noise=0)).winner == "d"
    assert decide("d", finalists, timer(times, noise=0), min_gain=0).winner == "a"
    assert decide("d", finalists, timer({"d": 10, "a": 9.5}), min_gain=0.1).winner == "d"


def test_the_speedup_comes_from_the_paired_test_alone():
    rounds = []

    def lucky_in_the_selection(names):
        rounds.append(names)
        return {name: {"d": 10, "a": 8 if "d" in names else 4, "b": 9}[name] for name in names}

    verdict = decide("d", entrants(a=8, b=9), lucky_in_the_selection)
    assert verdict.baseline_ms / verdict.best_ms == pytest.approx(1.25)
    assert rounds[-2:] == [["a", "d"], ["d", "a"]]


def test_a_passing_load_is_no_part_of_the_speedup():
    steady, slowed = timer({"d": 10, "a": 5}), iter([1, 1, 1.4, *[1] * 30])

    def loaded(names):
        times = steady(names)
        return times | {"d": times["d"] * next(slowed)}

    verdict = decide("d", entrants(a=5), loaded)
    assert verdict.baseline_ms / verdict.best_ms == pytest.approx(2, rel=0.015)


def test_an_interval_covers_what_a_repeat_shows():
    luck, true_ms = random.Random(0), {"d": 10, "a": 9}

    def noisy(names):
        return {name: true_ms[name] * luck.lognormvariate(0, 0.02) for name in names}

    verdicts = [decide("d", entrants(a=9), noisy) for _ in range(400)]
    covered = [
        one.interval[0] <= repeat.baseline_ms / repeat.best_ms <= one.interval[1]
        for one, repeat in pairwise(verdicts)
    ]
    assert 0.93 <= fmean(covered) < 0.995


def test_an_interval_reaches_to_what_the_search_saw():
    def interval(seen):
        finalists = {"a": Finalist(frozenset(), 5, seen)}
        return decide("d", finalists, timer({"d": 10, "a": 5}, noise=0)).interval

    assert interval((1.9, 2.4)) == pytest.approx((2, 2))
    assert interval((1.5, 1.6)) == pytest.approx((1.6, 2))


def test_a_leader_that_was_only_lucky_does_not_hide_the_next():
    verdict = decide("d", entrants(lucky=5, real=9), timer({"d": 10, "lucky": 10, "real": 9}))
    assert verdict.winner == "real"
