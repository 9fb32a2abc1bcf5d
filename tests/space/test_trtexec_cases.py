"""Agreement with the recorded answers of trtexec's own code."""

import json

import pytest

from routetune import ExpressionError, Space, optimize
from routetune.space.knobs import default_expression, knobs_of, read_database
from routetune.space.route import spell


@pytest.fixture(scope="module")
def text(data):
    return (data / "tensorrt/help-build-route-11.3.log").read_text()


def cases(data, kind):
    lines = (data / "tensorrt/expression-cases.jsonl").read_text().splitlines()
    return [case for case in map(json.loads, lines) if case["kind"] == kind]


def test_expansions(data, text):
    assert len(cases(data, "expand")) == 84
    for case in cases(data, "expand"):
        space = Space.parse(case["expression"], text)
        assert space.count(case["search"]) == int(case["count"])
        for index, route in case["routes"].items():
            assert space.route(case["search"], int(index)) == route


def test_second_phases(data, text):
    assert len(cases(data, "mixed")) == 20
    for case in cases(data, "mixed"):
        times = dict(zip(case["phase1"], case["times_ms"], strict=True))
        space = Space.parse(case["expression"], text)
        result = optimize(space, lambda r, t=times: t.get(spell(r), 5), "mixed", min_gain=0)
        expected = case["phase1"] + [route for route in case["phase2"] if route not in times]
        assert [spell(route) for route, _ in result.trials] == expected


def test_refusals(data, text):
    assert len(cases(data, "refuse")) == 18
    for case in cases(data, "refuse"):
        with pytest.raises(ExpressionError):
            Space.parse(case["expression"], text)


def test_knobs_that_change_the_models_meaning_are_never_swept(text):
    knobs = knobs_of(read_database(text))
    assert {name for name, knob in knobs.items() if knob.risk == "unsafe"} == {
        "-custom_layer_transform:noop",
        "-formats:assume_0_padded_for_first_conv",
        "-kgen:lower_gelu",
        "-kgen:lower_gelu_erf",
        "-mha_fusion:v2:causal_mask",
        "-mha_fusion:v2:skip_causal",
        "-slice_elim_copy:ignore_io_check",
    }
    assert len(default_expression(knobs, lossy=True).split()) == 193
    assert len(default_expression(knobs, lossy=False).split()) == 191
