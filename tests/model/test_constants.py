"""What FP16 and BF16 make of constants at the ends of their ranges."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from routetune.model.parts.flow import Flow
from tests import graphs
from tests.model.test_precision import GPU, lowered

LEAST = np.finfo(np.float32).min
ROUNDING = {"fp16": 0.004, "bf16": 0.03}
HALF = {"fp16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16}


class Graph(graphs.Graph):
    def __init__(self, value):
        super().__init__()
        self.value = self.constant(np.asarray(value, np.float32))

    def product(self, x):
        return self.add("MatMul", x, self.matrix())

    def hidden(self):
        return self.add("Equal", "mask", self.constant(np.array(0)))

    def bias(self):
        return self.add("Mul", self.add("Cast", self.hidden(), to=TensorProto.FLOAT), self.value)

    def _scaled_block(self, x):
        return self.add("Mul", self.add("Tanh", self.product(x)), self.value)

    def _squared_block(self, x):
        return self.add("Mul", self.product(x), self.add("Mul", self.value, self.value))

    def _there_and_back_block(self, x):
        return self.product(self.add("Div", self.add("Abs", self._scaled_block(x)), self.value))

    def _normalized_block(self, x):
        norm = self.add("Sqrt", self.add("Add", self.add("Abs", x := self.product(x)), self.value))
        return self.product(self.add("Div", x, norm))

    def _added_mask_block(self, x):
        return self.product(self.add("Softmax", self.add("Add", self.product(x), self.bias())))

    def _put_mask_block(self, x):
        scores = self.add("Where", self.hidden(), self.value, self.product(x))
        return self.product(self.add("Softmax", self.add("Add", scores, self.bias())))

    def _shown_mask_block(self, x):
        return self.add("Add", self.product(x), self.bias())

    def _offset_block(self, x):
        return self.add("Add", self.product(x), self.add("Mul", "x", self.value))


def convert(folder, block, value, kind, sample=None):
    """The lowered model, its output, and the float model's."""
    model, samples = Graph(value).model([block]), graphs.samples()
    result = lowered(model, GPU, {"-precision": kind}, samples, folder)
    sample = samples[0] | (sample or {})
    return result, ReferenceEvaluator(result).run(["y"], sample)[0], graphs.run(model, sample)["y"]


def close(found, exact, kind):
    found, exact = found.astype(np.float64), exact.astype(np.float64)
    return np.linalg.norm(found - exact) < ROUNDING[kind] * np.linalg.norm(exact)


def narrow(model, kind):
    flow = Flow(model)
    return [n.op_type for n in flow.nodes if flow.element_type(n.output[0]) == HALF[kind]]


@pytest.mark.parametrize("value", [8192, -16000, 2.0**-24, 3 * 2.0**-20])
def test_fp16_keeps_a_constant_that_it_holds(tmp_path, value):
    result, _, _ = convert(tmp_path, "scaled", value, "fp16")
    numbers = [numpy_helper.to_array(t) for t in result.graph.initializer if not t.dims]
    assert value in [float(number) for number in numbers if number.dtype == np.float16]


@pytest.mark.parametrize(
    "block, value, kind",
    [
        *(("scaled", value, "fp16") for value in (32768, 1e5, -1e9, 1e-7, 1e-12)),
        ("scaled", 3.4e38, "bf16"),
        ("squared", 1000, "fp16"),
        ("offset", 15000, "fp16"),
    ],
)
def test_no_constant_is_clipped(tmp_path, block, value, kind):
    result, found, exact = convert(tmp_path, block, value, kind)
    assert close(found, exact, kind) and "MatMul" in narrow(result, kind)


def test_a_channels_own_tiny_scale_is_kept(tmp_path):
    _, found, exact = convert(tmp_path, "scaled", [1] * 15 + [1e-9], "fp16")
    assert close(found[:, -1], exact[:, -1], "fp16")


@pytest.mark.parametrize("value", [1e7, 1e-10])
def test_nodes_stay_wide_only_while_the_values_are_out_of_range(tmp_path, value):
    result, found, exact = convert(tmp_path, "there_and_back", value, "fp16")
    assert close(found, exact, "fp16") and narrow(result, "fp16").count("MatMul") == 2


def test_an_epsilon_still_guards_an_input_that_no_sample_was_like(tmp_path):
    zeros = {"x": np.zeros((3, graphs.WIDTH), np.float32)}
    result, found, _ = convert(tmp_path, "normalized", 1e-20, "fp16", zeros)
    assert (found == 0).all() and narrow(result, "fp16").count("MatMul") == 2


@pytest.mark.parametrize("kind", HALF)
@pytest.mark.parametrize("value", [LEAST, -1e9, -65504])
@pytest.mark.parametrize("block", ["added_mask", "put_mask"])
def test_an_attention_mask_is_narrow_and_gives_no_nan(tmp_path, block, value, kind):
    mask = graphs.samples()[0]["mask"]
    mask[0] = 0
    result, found, exact = convert(tmp_path, block, value, kind, {"mask": mask})
    assert np.isfinite(found).all() and close(found[1:], exact[1:], kind)
    assert {"Add", "Softmax"} <= set(narrow(result, kind))


@pytest.mark.parametrize("value, kind", [(-1e9, "fp16"), (LEAST, "bf16")])
def test_a_mask_that_the_caller_sees_keeps_its_value(tmp_path, value, kind):
    _, found, exact = convert(tmp_path, "shown_mask", value, kind)
    np.testing.assert_allclose(found, exact, rtol=1e-6, atol=0.05)
