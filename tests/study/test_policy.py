import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routetune.backends.onnxruntime.backend import OnnxRuntime
from routetune.backends.tensorrt.backend import TensorRT
from routetune.config import Settings
from routetune.errors import ConfigError
from routetune.measure.tolerance import Tolerance
from routetune.model.precision.layout import layout_of
from routetune.space.knobs import Knob
from routetune.study.policy import Policies
from tests import graphs

MODEL = graphs.Graph().model(["gemm", "residual", "residual", "if"])
LAYOUT = layout_of(MODEL, TensorRT.target)
KNOBS = {"-a": Knob("-a", "off", ("on", "off")), "-b": Knob("-b", "0", None, risk="lossy")}


def policies(layout=LAYOUT, knobs=KNOBS, **config):
    return Policies(Settings(**{"backend": "tensorrt"} | config), knobs, layout)


def saved(route):
    return json.loads(json.dumps(policies().document(route, True, {})))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.randoms())
def test_a_policy_comes_back_as_the_same_choices(random):
    route = {knob.name: random.choice(knob.values) for knob in LAYOUT.knobs()} | {"-a": "on"}
    back = policies().route(saved(route))
    assert LAYOUT.choices(back) == LAYOUT.choices(route) and back["-a"] == "on"
    assert saved(back) == saved(route)


def test_equal_choices_have_one_descriptor_wherever_they_are():
    parts = policies().tree({"-precision": "int8", "-precision:2.1": "bf16"}).children
    assert len({one.descriptor for part in parts for one in part.children}) == 2
    assert saved({"-precision": "fp16"})["model"]["children"][1]["id"] == "9649ef6699ae4fb1"


def test_attributes_are_inherited_upwards_and_filter():
    tree = policies().tree({"-precision:1.0": "int8"})
    assert tree.attributes == tree.children[1].attributes == {"lossy", "depends_on_shape"}
    assert not tree.children[2].attributes
    strict = policies(forbid=["depends_on_shape"], require=["reproducible"])
    assert "depends_on_shape" in strict.forbidden({"-precision": "int8"})
    assert strict.forbidden({"-precision": "fp16"}) is None
    assert "reproducible" in strict.unmet({}, reproducible=False)
    assert policies(forbid=["lossy"]).forbidden({"-b": "1"})


@pytest.mark.parametrize(
    "other, reason",
    [
        (policies(backend="onnxruntime"), "it is for tensorrt, not onnxruntime"),
        (
            policies(replace(LAYOUT, parts=LAYOUT.parts[1:])),
            "it is for a model of 4 parts, and this one has 3",
        ),
        (policies(layout_of(MODEL, OnnxRuntime.target)), "has no fp16"),
        (policies(knobs={"-b": KNOBS["-b"]}), "there is no knob -a here"),
        (policies(knobs={"-a": Knob("-a", "off", ("off",))}), "-a cannot be 'on'"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused_with_the_reason(other, reason):
    with pytest.raises(ConfigError, match=reason):
        other.route(saved({"-precision": "fp16", "-a": "on"}))


@pytest.mark.parametrize("document", [[], {"format": 2, "model": {}}, {"format": 1}])
def test_another_file_is_no_policy(document):
    with pytest.raises(ConfigError, match="not a policy"):
        policies().route(document)


def test_lower_precision_must_leave_room_for_other_inputs():
    accuracy = {"fault": None, "losses": {"y": {"cos": 0.9}}, "spread": {"y": {"cos": [0.7, 0.1]}}}
    assert "may reach 1.1" in Tolerance("cos", 1, margin=4).breach(accuracy, accuracy, lossy=True)
    assert Tolerance("cos", 1, margin=0).breach(accuracy, accuracy, lossy=True) is None
    assert Tolerance("cos", 1, samples=8).breach(accuracy, accuracy, lossy=True)
    assert Tolerance("cos", 1, samples=300).breach(accuracy, accuracy, lossy=True) is None
