from random import Random

import pytest

from routetune import axes
from routetune.errors import ConfigError
from routetune.measure.contest import compete


def contest(seed, **true_ms):
    random = Random(seed)

    def time_round(names):
        drift = random.uniform(1, 2)
        return {name: true_ms[name] * drift * random.gauss(1, 0.02) for name in names}

    return compete("default", ["first", "second"], time_round, None)


def test_a_later_back_end_wins_only_beyond_noise():
    def wins(second):
        return sum(contest(s, default=2, first=1, second=second)[0] == "second" for s in range(50))

    assert wins(1) <= 1 and wins(0.95) >= 45


def test_each_speedup_is_over_the_first_ones_default():
    _, placings = contest(0, default=2, first=1, second=4)
    assert [one.speedup for one in placings.values()] == pytest.approx([2, 0.5], rel=0.03)
    assert all(one.interval[0] < one.speedup < one.interval[1] for one in placings.values())


def test_each_model_and_shape_has_a_contest_of_its_own():
    config = {"model": "m.onnx", "shapes": {"x": "[1,8]x4"}, "backend": ["onnxruntime", "openvino"]}
    assert [(one["contest"], one["name"]) for one in axes.studies(config)] == [
        (f"m-{size}", f"m-{size}-{name}") for size in ("1x4", "8x4") for name in config["backend"]
    ]


@pytest.mark.parametrize(
    "listed, words",
    [
        ([], "each back end once"),
        (["openvino", "openvino"], "each back end once"),
        ([None], "each back end once"),
        (["auto", "openvino"], "cannot have auto"),
        (["openvino", "tensorrt"], "one device"),
        (["onnxruntime", "openvin"], "Did you mean 'openvino'"),
        (["onnxruntime", {}], "backend"),
    ],
)
def test_a_faulty_list_is_refused(listed, words):
    with pytest.raises(ConfigError, match=words):
        axes.studies({"model": "m.onnx", "backend": listed})
