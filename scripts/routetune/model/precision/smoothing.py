"""SmoothQuant and per-token scaling, which make activations easier to quantize to int8.

int8 has one scale for a whole tensor, so a few outliers leave the other values almost no levels.
Neither method changes the product. SmoothQuant divides each channel by a factor and multiplies its
weights by the same. Per-token scaling divides each row by its largest value, and multiplies that
row of the result by it again.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from routetune.model.graph import opset_of
from routetune.model.parts.flow import defined_in, made_by
from routetune.model.parts.join import fresh
from routetune.model.tensors import Array
from routetune.space.precision import Kind

# SmoothQuant's migration strength. Weights have a scale for each column, so it can be above 0.5.
_STRENGTH = 0.65
_LEAST = np.float32(1e-12)


class Smoothing:
    """Rewrites a model that holds only products, as MatMuls on weights of their own."""

    def __init__(self, model: onnx.ModelProto, weights: Mapping[str, Array]) -> None:
        self._model, self._weights = model, weights
        self._taken = defined_in(model.graph)
        self._nodes: list[NodeProto] = []
        self._shared: dict[tuple[str, ...], str] = {}

    def apply(self, kinds: Mapping[str, Kind], peaks: Mapping[str, Array]) -> onnx.ModelProto:
        """`kinds` is keyed by a product's output, and `peaks` (per channel) by its input."""
        graph = self._model.graph
        smoothed: dict[str, list[Array]] = defaultdict(list)
        for node in graph.node:
            if node.output[0] in kinds and kinds[node.output[0]].smooth:
                smoothed[node.input[0]].append(np.abs(self._matrix(node)).max(axis=1))
        factors = {
            name: smoothing_factors(peaks[name], np.max(all_, 0)) for name, all_ in smoothed.items()
        }
        for node in graph.node:
            if kind := kinds.get(node.output[0]):
                self._product(node, factors[node.input[0]] if kind.smooth else None, kind.rows)
            elif not self._weights.keys() >= set(made_by(node)):
                self._nodes.append(NodeProto.FromString(node.SerializeToString()))
        del graph.node[:]
        graph.node.extend(self._nodes)
        return self._model

    def _matrix(self, node: NodeProto) -> Array:
        transposed = any(one.name == "transB" and one.i for one in node.attribute)
        return self._weights[node.input[1]].T if transposed else self._weights[node.input[1]]

    def _product(self, node: NodeProto, factors: Array | None, rows: bool) -> None:
        source, matrix = node.input[0], self._matrix(node)
        table = ("weights", node.input[1], str(matrix.strides), "" if factors is None else source)
        if factors is not None:
            matrix = matrix * factors[:, None]
            source = self._add("Mul", source, self._constant(("smooth", source), 1 / factors))
        if rows:
            size = self._row_size(source)
            source = self._add("Div", source, size)
        result = self._add("MatMul", source, self._constant(table, matrix), once=False)
        if rows:
            result = self._add("Mul", result, size)
        if bias := "".join(node.input[2:]):
            self._add("Add", result, bias)
        self._nodes[-1].output[0] = node.output[0]

    def _row_size(self, source: str) -> str:
        magnitudes = self._add("Abs", source)
        if opset_of(self._model) < 18:
            largest = self._add("ReduceMax", magnitudes, axes=[-1])
        else:
            largest = self._add("ReduceMax", magnitudes, self._constant(("last",), np.array([-1])))
        return self._add("Max", largest, self._constant(("least",), np.array(_LEAST)))

    def _add(self, operator: str, *inputs: str, once: bool = True, **attributes: list[int]) -> str:
        """Products of one tensor share the nodes that prepare it."""
        key = (operator, *inputs)
        if not once or key not in self._shared:
            name = self._shared[key] = fresh(f"{inputs[0]}/{operator}", self._taken)
            self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))  # type: ignore[arg-type]
        return self._shared[key]

    def _constant(self, key: tuple[str, ...], array: Array) -> str:
        if key not in self._shared:
            self._shared[key] = fresh("/".join(key[1::-1]), self._taken)
            self._model.graph.initializer.append(numpy_helper.from_array(array, self._shared[key]))
        return self._shared[key]


def channel_peaks(array: Array) -> Array:
    return np.asarray(np.abs(array).reshape(-1, array.shape[-1]).max(axis=0, initial=0))


def smoothing_factors(activations: Array, weights: Array) -> Array:
    """A channel that is small on the samples may be large later, so it is not scaled up."""
    activations = np.maximum(activations, max(np.median(activations), _LEAST))
    weights = np.maximum(weights, max(np.median(weights) / 16, _LEAST))
    factors = activations**_STRENGTH / weights ** (1 - _STRENGTH)
    return np.asarray(factors / np.median(factors), np.float32)
