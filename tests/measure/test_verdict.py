import random

import pytest

from routetune.measure.verdict import decide
from tests.knobs import switches
from tests.simulation import simulate

RUNS = 200


@pytest.mark.parametrize("knobs", [5, 200])
def test_false_wins_are_rare_and_a_3_percent_gain_is_found(knobs):
    space = switches(knobs)
    assert sum(bool(simulate(space, {}, seed)[0]) for seed in range(RUNS)) <= 0.05 * RUNS

    outcomes = [simulate(space, {"-k2": 1.03}, seed) for seed in range(RUNS)]
    wins = [verdict for changes, verdict, _ in outcomes if "-k2" in changes]
    assert len(wins) >= 0.9 * RUNS
    assert sum(v.interval[0] <= 1.03 <= v.interval[1] for v in wins) >= 0.88 * len(wins)


def timer(true_ms, noise=0.01):
    luck = random.Random(0)
    return lambda names: {name: true_ms[name] * luck.lognormvariate(0, noise) for name in names}


def test_a_change_that_contributes_nothing_is_left_out():
    good, idle = ("-good", "on"), ("-idle", "on")
    finalists = {"both": frozenset([good, idle]), "one": frozenset([good])}
    assert decide("d", finalists, timer({"d": 10, "both": 7.99, "one": 8})).winner == "one"
    assert decide("d", finalists, timer({"d": 10, "both": 7, "one": 8})).winner == "both"


def test_min_gain_is_the_least_that_counts():
    finalists, times = {"a": frozenset()}, {"d": 10, "a": 9.98}
    assert decide("d", finalists, timer(times, noise=0)).winner == "d"
    assert decide("d", finalists, timer(times, noise=0), min_gain=0).winner == "a"
    assert decide("d", finalists, timer({"d": 10, "a": 9.5}), min_gain=0.1).winner == "d"


def test_the_speedup_comes_from_the_duel_alone():
    rounds = []

    def lucky_in_the_race(names):
        rounds.append(names)
        return {name: {"d": 10, "a": 8 if "d" in names else 4, "b": 9}[name] for name in names}

    verdict = decide("d", {"a": frozenset("a"), "b": frozenset("b")}, lucky_in_the_race)
    assert verdict.baseline_ms / verdict.best_ms == pytest.approx(1.25)
    assert rounds[-2:] == [["d", "a"], ["a", "d"]]
