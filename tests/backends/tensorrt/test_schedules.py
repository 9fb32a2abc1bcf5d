"""What TensorRT-RTX's compiler makes of our graphs."""

from functools import partial

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnxruntime.quantization import quantize_static

from routetune.model.precision.layout import layout_of
from routetune.model.precision.quantizers import _Reader
from tests import gpu_models
from tests.model.test_precision import GPU, distance, lowered, operators

schedule_of = pytest.importorskip("tests.schedule", reason="needs tensorrt-rtx").schedule_of


def compiled(folder, made, route):
    model, samples = made
    onnx.save(result := lowered(model, GPU, route, samples, folder), folder / "lowered.onnx")
    return result, schedule_of(folder / "lowered.onnx", samples[0])


@pytest.fixture
def build(tmp_path):
    return partial(compiled, tmp_path)


@pytest.mark.parametrize("kind", ["fp16", "int8", "int8_smooth", "fp8"])
def test_attention_is_fused_and_no_normalization_is_in_fp16(build, kind):
    graph, schedule = build(gpu_models.transformer(), {"-precision": kind})
    assert schedule.fused_attentions == 2 and not schedule.complaints
    matrices = [tensor for tensor in graph.graph.initializer if len(tensor.dims) == 2]
    assert {tensor.data_type for tensor in matrices} == {TensorProto.FLOAT16}


def test_a_residual_with_qdq_spares_a_second_pooling(build):
    model, _ = made = gpu_models.resnet()
    off = {knob.name: "off" for knob in layout_of(model, GPU).placement_knobs()}
    placed, plain = (build(made, {"-precision": "int8"} | more)[1] for more in ({}, off))
    assert len(placed.steps) < len(plain.steps)


def test_weights_alone_shrink_the_plan(build):
    made = gpu_models.decoding_step()
    kinds = ("fp16", "int8_weights", "int4_weights")
    graphs, schedules = zip(*(build(made, {"-precision": kind}) for kind in kinds), strict=True)
    saved = -np.diff([schedule.plan_bytes for schedule in schedules]) / (2 * 256 * 512)
    assert saved == pytest.approx([1, 0.5], abs=0.1)
    assert "QuantizeLinear" not in operators(graphs[1]) + operators(graphs[2])
    errors = [distance(made[0], graph, made[1]) for graph in graphs]
    assert errors[0] < errors[1] < 0.02 < errors[2] < 0.2


@pytest.mark.parametrize(
    "model, kind",
    [("recurrent", "int8"), ("upsampling", "bf16"), ("upsampling", "int8"), ("upsampling", "fp8")],
)
def test_an_operator_that_is_refused_in_a_type_does_not_fail_the_build(build, model, kind):
    assert build(getattr(gpu_models, model)(), {"-precision": kind})[1].steps


@pytest.mark.parametrize("model", [gpu_models.transformer, gpu_models.resnet])
def test_a_model_with_qdq_gets_fp16_around_it_and_no_more_qdq(build, tmp_path, model):
    floats, samples = model()
    onnx.save(floats, source := tmp_path / "floats.onnx")
    quantize_static(
        *(source, path := tmp_path / "theirs.onnx", _Reader(iter(samples))),
        op_types_to_quantize=["MatMul", "Conv"],
        per_channel=True,
        extra_options={"ActivationSymmetric": True, "QuantizeBias": False},
    )
    theirs = onnx.load(path)
    assert all(one.kinds == ["fp16", "bf16"] for one in layout_of(theirs, GPU).operators)
    ours, _ = build((theirs, samples), {"-precision": "fp16"})
    assert operators(ours).count("QuantizeLinear") == operators(theirs).count("QuantizeLinear")
    assert TensorProto.FLOAT16 in {tensor.data_type for tensor in ours.graph.initializer}
    assert distance(floats, ours, samples) < 1.5 * distance(floats, theirs, samples)
