import numpy as np
import pytest

from routetune.measure.comparison import compare
from routetune.measure.settings import Accuracy
from routetune.measure.tolerance import Tolerance, floor_for


def accuracy(*pairs):
    return compare([({"y": np.array(a)}, {"y": np.array(r)}) for a, r in pairs], Accuracy())


def test_the_five_metrics():
    losses = accuracy(([3.0, 4, 0, 0], [3.0, 0, 4, 0]))["losses"]["y"]
    expected = {"l0": 0.5, "l1": 2, "l2": 8, "lInf": 4, "cos": 1 - 9 / 25}
    assert {metric: losses[metric] for metric in expected} == pytest.approx(expected)


def test_the_worst_sample_counts():
    assert accuracy(([1.0], [1.0]), ([4.0], [1.0]), ([2.0], [1.0]))["losses"]["y"]["l1"] == 3


@pytest.mark.parametrize("algorithm", ["l0", "l1", "l2", "lInf", "cos"])
@pytest.mark.parametrize("actual", [[1, np.nan], [1, np.inf], [1.0], [[1.0, 1.0]]])
def test_nan_inf_and_wrong_shapes_fail_any_threshold(algorithm, actual):
    result = accuracy((actual, [1.0, 1.0]))
    assert "output 'y'" in Tolerance(algorithm, 1e30).breach(result, result)


def test_zeros_empties_and_matching_infinities_pass():
    for same in ([0.0, 0.0], [], [-np.inf, np.nan, 1], ["a"], [True]):
        result = accuracy((same, same))
        assert Tolerance("cos", 0).breach(result, result) is None
    assert accuracy(([0.0], [1.0]))["losses"]["y"]["cos"] == 1
    assert accuracy(([1.0], [np.inf]))["fault"]


@pytest.mark.parametrize(
    ("default", "route", "passes"),
    [
        (0, 0.5e-4, True),
        (0, 2e-4, False),
        (4e-4, 7.9e-4, True),
        (4e-4, 8.1e-4, False),
        (0.23, 0.23, False),
        (0.9, 0.9, False),  # a default that is wrong excuses nothing, not even itself
    ],
)
def test_without_a_threshold_the_default_route_is_the_yardstick(default, route, passes):
    tolerance = Tolerance("cos", None, {"y": floor_for("float32")})
    results = [accuracy(([100 * (1 + error)], [100.0])) for error in (route, default)]
    assert (tolerance.breach(*results) is None) is passes


def test_floors_follow_the_type():
    floors = [floor_for(name) for name in ("int64", "float32", "float16", "float8_e4m3fn")]
    assert floors == sorted(set(floors))
    assert floors[0] == 0
