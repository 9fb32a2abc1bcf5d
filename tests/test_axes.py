import pytest

from routetune.axes import shape_points, studies
from routetune.errors import ConfigError


@pytest.mark.parametrize(
    "given, labels",
    [
        ("[1,8,32]x128", ["1x128", "8x128", "32x128"]),
        ([[1, 8], 128], ["1x128", "8x128"]),
        ([["1", "8"], "128"], ["1x128", "8x128"]),
        ("[2:10:4] x 3", ["2x3", "6x3", "10x3"]),
        ("pow2[0:2]", ["1", "2", "4"]),
        ("3xpow2[4,6]", ["3x16", "3x64"]),
        ("[1,2]x[1,2]", ["1x1", "1x2", "2x1", "2x2"]),
        ("[1, 128]", [""]),
        ([1, 8, 32], [""]),
    ],
)
def test_lists_ranges_and_powers_of_two(given, labels):
    assert list(shape_points({"x": given})) == labels


def test_inputs_with_one_list_move_together_and_others_multiply():
    points = shape_points({"ids": "[1,8]x64", "mask": "[1,8]x64", "past": "[0,16]x4", "k": "1"})
    assert list(points) == ["1-0", "1-16", "8-0", "8-16"]
    assert points["8-0"] == {"ids": "8x64", "mask": "8x64", "past": "0x4", "k": "1"}


def test_models_and_shapes_multiply_into_names():
    own = {"model": "c.onnx", "shapes": {"y": "2"}}
    found = studies({"model": ["a/m.onnx", "b/m.onnx", own], "shapes": {"x": "[1,2]x3"}})
    assert [one["name"] for one in found] == ["a-m-1x3", "a-m-2x3", "b-m-1x3", "b-m-2x3", "c"]
    assert found[-1]["shapes"] == {"y": "2"}


@pytest.mark.parametrize(
    "config, message",
    [
        ({"shapes": {"x": "[1,1]x2"}}, "not a list of different sizes"),
        ({"shapes": {"x": "[4:1]x2"}}, "not a list of different sizes"),
        ({"shapes": {"x": "[1:4:0]x2"}}, "not a list of different sizes"),
        ({"shapes": {"x": "[1:999999999999]x2"}}, "over 500 studies"),
        ({"shapes": {"x": "[1:30]x[1:30]"}}, "over 500 studies"),
        ({"shapes": {"x": "[1,2]x2"}, "mix": [1]}, "a weight for each shape"),
        ({"model": []}, "empty list"),
        ({"model": [{"shapes": {}}]}, "names no model"),
    ],
)
def test_what_is_refused(config, message):
    with pytest.raises(ConfigError, match=message):
        studies({"model": "a.onnx"} | config)
