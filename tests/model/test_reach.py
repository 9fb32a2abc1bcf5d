"""Heavy operators in the forms that exporters and optimizers leave them in."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from routetune.backends.base import TrialSpec
from routetune.model.cautions import IN_A_BODY, REACHED, reach_sentence
from routetune.model.precision import sensitivity
from routetune.space.knobs import knobs_of
from routetune.space.precision import Layout
from tests import gpu_models, graphs, models
from tests.backends.tensorrt.studies import Study
from tests.gpu_models import Net

ROWS = [40, 128]


def fused():
    net, ones = Net(), np.ones(128, np.float32)
    x = net.add("SkipLayerNormalization", "x", "x", ones, 0 * ones, domain="com.microsoft")
    x = net.add("BiasGelu", net.add("Tanh", net.linear(x)), ones, domain="com.microsoft")
    net.linear(x)
    model, samples = net.finish([1, *ROWS])
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, samples


def _with_function(body, *more):
    net = Net()
    net.linear(net.add("Block", net.linear("x"), *more, domain="mine"))
    model, samples = net.finish(ROWS)
    model.opset_import[0].version = 12
    names = ["a", "w"][: 1 + len(more)]
    model.functions.append(
        helper.make_function("mine", "Block", names, ["b"], body, model.opset_import)
    )
    model.opset_import.append(helper.make_opsetid("mine", 1))
    return model, samples


def light_function():
    return _with_function([helper.make_node("Tanh", ["a"], ["b"])])


def heavy_function():
    body = [helper.make_node("MatMul", ["a", "w"], ["b"])]
    return _with_function(body, models.weight(7, 128, 128))


def weights_first():
    net = Net()
    x = net.add("Tanh", net.add("MatMul", net.weight(40, 64).T.copy(), "x"))
    net.add("MatMul", net.weight(64, 32).T.copy(), x)
    return net.finish([2, *ROWS])


def computed_weights():
    net = Net()
    halves = net.add("Concat", net.weight(128, 64), net.weight(128, 64), axis=1)
    flat = net.add("Reshape", net.weight(128, 128).ravel(), net.add("Shape", halves))
    net.add("MatMul", net.add("MatMul", "x", halves), net.add("Transpose", flat))
    return net.finish(ROWS)


def last_state():
    net = Net()
    gates = [net.weight(32, 128).T[None].copy() for _ in range(2)]
    state = net.add("LSTM", "x", *gates, hidden_size=32)
    net.nodes[-1].output.insert(0, "")
    net.linear(state, 32, 32)
    return net.finish([20, 8, 32])


def study_of(folder, made, backend="onnxruntime"):
    accuracy = {"algorithm": "cos", "threshold": 0.01}
    timing = {"warmup_seconds": 0, "max_seconds": 0.001}
    return Study(folder, *made, backend=backend, accuracy=accuracy, timing=timing)


@pytest.mark.parametrize("backend", ["onnxruntime", "tensorrt"])
@pytest.mark.parametrize(
    "make, count",
    [
        *((fused, 2), (light_function, 2), (heavy_function, 3)),
        *((weights_first, 2), (computed_weights, 2), (last_state, 2)),
    ],
)
def test_each_has_a_knob_a_sensitivity_and_a_close_int8_graph(tmp_path, backend, make, count):
    model, samples = make()
    study = study_of(tmp_path, (model, samples), backend)
    operators = Layout.of(study.backend.workload.layout).operators
    assert len(operators) == count and study.backend.workload.reach == {REACHED: 1}
    lowered = study.backend.variant({"-precision": "int8"}).case.model
    onnx.checker.check_model(lowered)
    near, exact = (graphs.run(one, samples[0])["y"] for one in (lowered, model))
    assert 1e-3 < np.linalg.norm(near - exact) / np.linalg.norm(exact) < 0.05
    if backend == "onnxruntime":
        rows = study.backend.sensitivity(tmp_path).values()
        assert [0 < row["int8"]["harm"] < 0.01 for row in rows] == [True] * count


def test_the_share_of_multiplications_is_counted_from_a_run(tmp_path):
    shares = study_of(tmp_path, gpu_models.transformer(1)).backend.workload.reach
    weighted, attending = 8 * 128, 2 * 64  # multiplications for each element of the input
    assert shares[REACHED] == pytest.approx(weighted / (weighted + attending))
    assert reach_sentence(shares).endswith(
        "; 11% are products of two activations, as in attention."
    )


def test_a_loops_body_counts_each_time_and_is_quantized_by_the_int8_knob(tmp_path):
    study = study_of(tmp_path, (graphs.Graph().model(["dense", "loop"]), graphs.samples()))
    assert study.backend.workload.reach == {IN_A_BODY: 0.8, REACHED: 0.2}
    assert knobs_of({"tuner_options": study.backend.set_up(tmp_path).knobs})["-int8"].swept
    path = study.build({"-int8": "7bit"}) / "portable/model.onnx"
    graph = onnx.load(path, load_external_data=False).graph
    (body,) = (node.attribute[0].g for node in graph.node if node.op_type == "Loop")
    assert [node.op_type for node in body.node].count("MatMulInteger") == 2


def test_errors_are_followed_to_the_end_from_a_bounded_number_of_parts(tmp_path, monkeypatch):
    def harms():
        rows = study.backend.sensitivity(tmp_path).values()
        return np.array([row["int8"]["harm"] for row in rows])

    samples = [{"x": models.weight(seed, 16, 32)} for seed in range(2)]
    study = study_of(tmp_path, (models.mlp(layers=7), samples))
    every, finish, calls = harms(), sensitivity.Chain.finish, []
    monkeypatch.setattr(sensitivity, "_FOLLOWED", 3)
    monkeypatch.setattr(sensitivity.Chain, "finish", lambda *a: calls.append(a[1]) or finish(*a))
    ratios = harms() / every
    assert ratios[::3] == pytest.approx(1) and np.abs(np.log(ratios)).max() < np.log(10)
    assert calls == [0, 0, 3, 6]


def test_a_sequence_of_maps_is_checked(tmp_path):
    net = Net()
    shares = net.add("Softmax", net.linear("x", columns=3))
    net.add("ZipMap", shares, classlabels_int64s=[2, 0, 1], domain="ai.onnx.ml")
    model, samples = net.finish(ROWS)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    row = helper.make_map_type_proto(
        models.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    )
    model.graph.output[0].type.CopyFrom(helper.make_sequence_type_proto(row))
    study = study_of(tmp_path, (model, samples))
    study.backend.set_up(tmp_path)

    def loss(route):
        spec = TrialSpec(route, "", study.new_folder(), None, lambda _: None)
        return study.backend.trial(spec, tmp_path).accuracy["losses"]["y"]["relative"]

    assert loss({}) < 1e-5 < loss({"-precision": "int8"}) < 0.05
    assert study.backend.sensitivity(tmp_path)["-precision:0.0"]["int8"]["harm"] > 0
