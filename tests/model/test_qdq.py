"""Where a GPU's graph gets Q/DQ, and with which ranges."""

from dataclasses import replace

import numpy as np
import pytest
from onnx.numpy_helper import to_array

from routetune.measure.settings import Accuracy
from routetune.model.parts.flow import Flow
from routetune.model.parts.running import Cpu
from routetune.model.precision.clipping import best_share, histogram
from routetune.model.precision.layout import layout_of
from routetune.model.precision.meter import Meter
from routetune.model.precision.sensitivity import analyze
from routetune.space.candidates import candidate_lists
from tests import gpu_models, models
from tests.gpu_models import WIDTH, Net
from tests.model.test_precision import GPU, distance, lowered, operators

INT8 = {"-precision": "int8"}


def quantized(model, operator):
    """How many of these nodes read a DequantizeLinear."""
    made = {node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}
    return sum(n.op_type == operator and not made.isdisjoint(n.input) for n in model.graph.node)


def test_equal_parts_share_a_placement_knob(tmp_path):
    model, samples = gpu_models.transformer(layers=3)
    knobs = {knob.name.split(":")[2]: knob.name for knob in layout_of(model, GPU).placement_knobs()}
    assert len(knobs) == len(layout_of(model, GPU).placement_knobs()) == 2

    def counts(attention, residual):
        route = INT8 | {knobs["attention"]: attention, knobs["residual"]: residual}
        graph = lowered(model, GPU, route, samples, tmp_path)
        return quantized(graph, "MatMul"), quantized(graph, "Add")

    assert [counts("off", "off"), counts("on", "off"), counts("off", "on")] == [
        *((3 * 6, 0), (3 * 8, 0), (3 * 6, 3 * 2))
    ]


@pytest.mark.parametrize("on_cpu, types", [(True, ["int8", "uint8"]), (False, ["int8", "int8"])])
def test_what_is_never_negative_is_unsigned_on_a_cpu(tmp_path, on_cpu, types):
    model, samples = models.cnn(), [{"x": models.weight(n, 1, 16, 8, 8)} for n in range(2)]
    route = {one.knob: "int8" for part in layout_of(model, GPU).parts for one in part.operators}
    graph = lowered(model, replace(GPU, kinds=("int8",), on_cpu=on_cpu), route, samples, tmp_path)
    stored = {tensor.name: to_array(tensor) for tensor in graph.graph.initializer}
    pairs = [n for n in graph.graph.node if n.op_type == "QuantizeLinear"]
    assert [stored[n.input[2]].dtype.name for n in pairs if n.input[0] in ("x", "r0")] == types
    assert distance(model, graph, samples) < 0.05


def test_a_patch_embedding_writes_eight_bits(tmp_path):
    net = Net()
    patches = net.add("Conv", "x", net.weight(WIDTH, 16, 4, 4), strides=[4, 4])
    flat = net.add("Reshape", patches, np.array([0, 0, -1]))
    net.linear(net.add("Transpose", flat, perm=[0, 2, 1]))
    model, samples = net.finish([1, 16, 16, 16], rank=3)
    graph = lowered(model, GPU, INT8, samples, tmp_path)
    assert quantized(graph, "Reshape") == 1 and distance(model, graph, samples) < 0.03


def test_a_product_of_one_row_takes_int8_only_from_its_own_knob():
    model, _ = gpu_models.decoding_step()
    layout = layout_of(model, GPU, {"x": (1, 256)})
    first, second = (one.knob for one in layout.operators)
    assert (layout.choices(INT8)[first], layout.choices(INT8)[second]) == ("fp16", "int8")
    assert layout.choices({first: "int8"})[first] == "int8"


def test_a_long_thin_tail_is_clipped_and_a_heavy_outlier_is_not():
    tail = np.random.default_rng(0).laplace(size=200_000).astype(np.float32)

    def error(limit):
        step = limit / 127
        return np.mean((np.clip((tail / step).round(), -127, 127) * step - tail) ** 2)

    peak = float(np.abs(tail).max())
    least = min(map(error, peak * np.linspace(0.3, 1, 30)))
    assert error(peak * best_share(histogram(tail), peak)) < 1.03 * least < error(peak)
    tail[::100] = 500
    assert best_share(histogram(tail), 500) == 1
    assert best_share(histogram(np.zeros(0)), 0) == 1


def test_fp8_has_room_for_inputs_that_are_larger_than_the_samples(tmp_path):
    model, samples = gpu_models.decoding_step()
    graph = lowered(model, GPU, {"-precision": "fp8"}, samples, tmp_path)
    assert distance(model, graph, [{"x": 3 * sample["x"]} for sample in samples]) < 0.07


@pytest.mark.filterwarnings("ignore:overflow")
def test_an_overflow_between_light_nodes_sinks_no_candidate(tmp_path):
    net = Net()
    cubed = net.add("Pow", net.add("Mul", net.linear("x"), np.float32(40)), np.float32(3))
    net.linear(net.linear(net.add("Div", cubed, np.float32(40**3))))
    model, samples = net.finish([64, WIDTH])
    layout, meter = layout_of(model, GPU), Meter(Accuracy(), samples, {})
    found = analyze(Flow(model), layout, GPU, Cpu(tmp_path), samples, meter)
    lists = candidate_lists(layout, found, {knob.name for knob in layout.knobs()}, lambda *_: True)
    routes = [one[0] for one in lists if one[0].get("-precision") in ("fp16", "int8")]
    graphs = [lowered(model, GPU, route, samples, tmp_path) for route in routes]
    assert ["QuantizeLinear" in operators(graph) for graph in graphs] == [False, True]
    assert all(distance(model, graph, samples) < 0.1 for graph in graphs)
