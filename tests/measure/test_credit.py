import math
import random

import pytest

from routetune.measure.credit import Crediting
from routetune.measure.hindsight import Hindsight
from tests.knobs import switches
from tests.simulation import Device, Rebuilds, multiplying, run

UNITS = [frozenset([(f"-k{number}", "on")]) for number in range(14)]
WINNER = frozenset().union(*UNITS)


def credit(true_ms, seed=0, luck=0.015, noise=0.01, most=64):
    """Of a winner with 14 changes, after a search that tried nothing else."""
    device = Device(true_ms, seed, noise, luck)
    engine = device.build(WINNER)
    times = {frozenset(): math.log(device.build(())), WINNER: math.log(engine)}
    samples = Rebuilds(device, engine, WINNER, most)
    found = Crediting(UNITS, samples, Hindsight(times, UNITS), 0.005, proven=not luck).run()
    assert samples.count <= most
    # The policy needs the accuracy of its route, which only a build has.
    assert found.changes in times or samples.taken(found.changes)
    return set(dict(found.changes)), found.untested


@pytest.mark.parametrize("luck", [0, 0.015])
def test_a_true_gain_is_credited_and_the_idle_changes_are_not(luck):
    outcomes = [credit(multiplying({"-k2": 1.05}), seed, luck)[0] for seed in range(40)]
    assert sum("-k2" in names for names in outcomes) >= 36
    assert sum(bool(names - {"-k2"}) for names in outcomes) <= 2


def test_luck_alone_is_not_credited():
    assert sum(bool(credit(multiplying({}), seed)[0]) for seed in range(60)) <= 3


@pytest.mark.parametrize("luck", [0, 0.015])
def test_a_change_that_a_gain_needs_is_kept(luck):
    def only_together(changes):
        return 0.8 if {"-k2", "-k9"} <= changes.keys() else 1

    def fails_alone(changes):
        return 1 if "-k2" not in changes else 0.8 if "-k9" in changes else None

    for true_ms in (only_together, fails_alone):
        assert credit(true_ms, luck=luck, noise=0.002)[0] == {"-k2", "-k9"}


def test_of_two_changes_with_one_and_the_same_gain_one_is_enough():
    names, _ = credit(lambda changes: 0.8 if changes.keys() & {"-k2", "-k9"} else 1, luck=0)
    assert names in ({"-k2"}, {"-k9"})


def test_without_builds_only_a_gain_beyond_any_luck_is_credited():
    assert credit(multiplying({"-k2": 1.05}), most=0) == (set(), WINNER)
    assert credit(multiplying({"-k2": 2}), most=0) == (set(dict(WINNER)), WINNER)


def test_the_trials_alone_show_a_large_gain_and_the_spread():
    chance, times = random.Random(0), {}
    for _ in range(80):
        route = frozenset().union(*chance.sample(UNITS, 7))
        times[route] = chance.gauss(-0.2 * (UNITS[2] <= route) + 0.3 * (UNITS[13] <= route), 0.015)
    hindsight = Hindsight(times, UNITS[:4])
    assert hindsight.promising == [UNITS[2]]
    assert hindsight.gain(UNITS[2], frozenset())[0] == pytest.approx(0.2, abs=0.015)
    assert hindsight.spread.deviation == pytest.approx(0.015, rel=0.25)


@pytest.mark.thorough
def test_the_targets_hold_after_the_real_search():
    truth, space = {"-k2": 1.05}, switches(20)
    devices = (Device(multiplying(truth), seed, luck=0.015) for seed in range(60))
    credited = [run(space, one, seed, "auto").credit()[0] for seed, one in enumerate(devices)]
    assert sum("-k2" in changes for changes in credited) >= 54
    assert sum(bool(changes.keys() - truth.keys()) for changes in credited) <= 3
