from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from routetune.backends.onnxruntime.backend import OnnxRuntime
from routetune.backends.tensorrt.backend import TensorRT
from routetune.measure.settings import Accuracy
from routetune.model.parts.flow import Flow
from routetune.model.parts.running import Cpu
from routetune.model.precision import quantizers
from routetune.model.precision.assignment import assign
from routetune.model.precision.dynamic import with_integer_products
from routetune.model.precision.layout import layout_of
from routetune.model.precision.lowering import Lowering, calibration_share
from routetune.model.precision.meter import Meter
from routetune.model.precision.sensitivity import analyze
from routetune.space.candidates import candidate_lists
from routetune.space.precision import KINDS
from tests import graphs, models

CPU, GPU = OnnxRuntime.target, TensorRT.target
EVERY_KIND = [(t, kind) for t in (CPU, GPU) for kind in t.kinds if not KINDS[kind].weights_only]


def lowered(model, target, route, samples, folder):
    layout = layout_of(model, target)
    wanted = assign(Flow(model), layout, route)
    result = Lowering(target, Cpu(folder), lambda: samples).apply(model, wanted)
    onnx.checker.check_model(result, full_check=True)
    for ports in ("input", "output"):
        types = [
            [v.type.tensor_type.elem_type for v in getattr(m.graph, ports)] for m in (model, result)
        ]
        assert types[0] == types[1]
    return result


@pytest.mark.parametrize("seven_bits", [False, True])
def test_integer_products_equal_onnxruntimes_own(tmp_path, seven_bits):
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(size=(16, 16)).astype(np.float32) for name in "uv"}
    weights["u"][:, 3] = 0
    products = [("x", "u", "a"), ("x", "v", "b"), ("a", "u", "c"), ("b", "c", "y")]
    nodes = [helper.make_node("MatMul", inputs, [output]) for *inputs, output in products]
    ports = [[(name, models.FLOAT, [16, 16])] for name in "xy"]
    theirs = quantizers.dynamic(models.make(nodes, *ports, weights), tmp_path, seven_bits)
    ours = with_integer_products(models.make(nodes, *ports, weights), seven_bits)
    onnx.checker.check_model(ours, full_check=True)
    types = [sorted(node.op_type for node in model.graph.node) for model in (ours, theirs)]
    assert types[0] == types[1]
    sample = {"x": rng.normal(size=(16, 16)).astype(np.float32)}
    np.testing.assert_array_equal(graphs.run(ours, sample)["y"], graphs.run(theirs, sample)["y"])


def distance(model, other, samples):
    """ONNX Runtime has no BF16 kernels for the CPU, so ONNX's own evaluator runs those."""
    errors = []
    for sample in samples:
        exact = graphs.run(model, sample)["y"]
        if any(tensor.data_type == TensorProto.BFLOAT16 for tensor in other.graph.initializer):
            near = ReferenceEvaluator(other).run(["y"], sample)[0]
        else:
            near = graphs.run(other, sample)["y"]
        errors.append(np.linalg.norm(near - exact) / np.linalg.norm(exact))
    return max(errors)


def operators(model):
    return [node.op_type for node in model.graph.node]


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("target, kind", EVERY_KIND)
def test_each_kind_is_close_and_not_equal(tmp_path, target, kind, opset):
    model = graphs.Graph().model(["gemm", "masked", "tied", "gemm", "residual"], opset)
    result = lowered(model, target, {"-precision": kind}, graphs.samples(), tmp_path)
    most = {"fp16": 0.005, "fp8": 0.1}.get(kind, 0.06)
    assert 1e-5 < distance(model, result, graphs.samples()) < most


@pytest.mark.parametrize(
    "target, kind", [(CPU, "int8"), (GPU, "int8"), (GPU, "fp16"), (GPU, "bf16")]
)
def test_convolutions(tmp_path, target, kind):
    model, rng = models.cnn(), np.random.default_rng(0)
    samples = [{"x": rng.random((1, 16, 8, 8), np.float32)} for _ in range(3)]
    result = lowered(model, target, {"-precision": kind}, samples, tmp_path)
    assert 1e-5 < distance(model, result, samples) < 0.05
    assert ("DequantizeLinear" in operators(result)) == (kind == "int8")


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(graphs.BLOCKS), min_size=1, max_size=5), st.booleans(), st.randoms()
)
def test_any_mix_of_kinds_gives_a_valid_model(blocks, on_gpu, random):
    model, target = graphs.Graph().model(blocks), GPU if on_gpu else CPU
    knobs = layout_of(model, target).knobs()
    route = {k.name: random.choice([v for v in k.values if v != "bf16"]) for k in knobs}
    with TemporaryDirectory() as folder:
        result = lowered(model, target, route, graphs.samples(), Path(folder))
    assert "if" in blocks or distance(model, result, graphs.samples()) < 0.15


def test_only_the_chosen_operators_change(tmp_path):
    model = graphs.Graph().model(["residual"] * 3)
    route = {"-precision": "int8", "-precision:1": "keep", "-precision:2.0": "keep"}
    found = operators(lowered(model, CPU, route, graphs.samples(), tmp_path))
    assert (found.count("MatMulInteger"), found.count("MatMul")) == (3, 3)


@pytest.mark.parametrize("kind, place", [("int8_smooth", np.s_[:, 3]), ("int8_rows", np.s_[0])])
def test_evening_out_helps_with_its_kind_of_outlier(tmp_path, kind, place):
    weights = models.weight(0, 16, 16)
    weights[3] /= 300
    dims = [40, 16]
    ports = [[(name, models.FLOAT, dims)] for name in "xy"]
    nodes = [helper.make_node("MatMul", ["x", "w"], ["m"]), helper.make_node("Tanh", ["m"], ["y"])]
    model, samples = models.make(nodes, *ports, {"w": weights}), graphs.samples(batch=40)
    for sample in samples:
        sample["x"][place] *= 100
        sample["x"][-1] = 0
    plain, even = (
        lowered(model, CPU, {"-precision": k}, samples, tmp_path) for k in ("int8", kind)
    )
    assert distance(model, even, samples) < distance(model, plain, samples) / 4


def test_a_mask_of_huge_numbers_stays_finite_in_fp16(tmp_path):
    graph = graphs.Graph()
    graph.weights["t2"][:] = np.finfo(np.float32).min
    model = graph.model(["masked"])
    model.graph.node[-1].op_type = "Softmax"
    sample = graphs.samples(1)[0] | {"mask": np.ones((3, graphs.WIDTH), np.int64)}
    result = lowered(model, GPU, {"-precision": "fp16"}, [sample], tmp_path)
    assert np.isfinite(ReferenceEvaluator(result).run(["y"], sample)[0]).all()


def test_some_samples_are_kept_from_calibration():
    assert calibration_share("abc") == "abc" and calibration_share("abcde") == "ace"


def with_an_outlier():
    """Part 2 reads one huge channel that it has no use for, which costs int8 its levels."""
    model = models.mlp(layers=5, width=256)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    bias, table = (onnx.numpy_helper.to_array(weights[name]).copy() for name in ("b1", "w2"))
    bias[0], table[0] = 50, 0
    weights["b1"].raw_data, weights["w2"].raw_data = bias.tobytes(), table.tobytes()
    rng = np.random.default_rng(0)
    return model, [{"x": rng.normal(size=(8, 256)).astype(np.float32)} for _ in range(4)]


@pytest.mark.parametrize("target, count", [(CPU, 2), (GPU, 5)])
def test_the_sensitivities_predict_the_errors_of_the_candidates(tmp_path, target, count):
    model, samples = with_an_outlier()
    layout = layout_of(model, target)
    found = analyze(
        Flow(model), layout, target, Cpu(tmp_path), samples, Meter(Accuracy(), samples, {})
    )
    assert max(found, key=lambda knob: found[knob]["int8"]["harm"]) == "-precision:2.0"
    made = candidate_lists(layout, found, {knob.name for knob in layout.knobs()}, lambda *_: True)
    assert len(made) == count
    errors = []
    for candidate in next(one for one in made if "int8" in one[0].values())[:2]:
        errors.append(
            distance(model, lowered(model, target, candidate, samples[::2], tmp_path), samples)
        )
        choices = layout.choices(candidate).items()
        predicted = sum(found[knob][kind]["harm"] for knob, kind in choices if knob in found)
        assert 0.5 < errors[-1] / predicted**0.5 < 2
    assert errors[1] < errors[0] / 2


@pytest.mark.parametrize("kind", ["fp16", "bf16"])
def test_a_constant_that_is_written_as_a_number(tmp_path, kind):
    model = graphs.Graph().model(["dense"])
    model.graph.node.insert(0, helper.make_node("Constant", [], ["two"], value_float=2.0))
    model.graph.node[-2].op_type = "Mul"
    model.graph.node[-2].input.append("two")
    result = lowered(model, GPU, {"-precision": kind}, graphs.samples(), tmp_path)
    assert 0 < distance(model, result, graphs.samples()) < 0.02
