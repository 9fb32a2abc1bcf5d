"""Puts symmetric Q/DQ on the inputs of chosen nodes, as TensorRT's explicit quantization takes it.

ONNX Runtime's quantizer cannot be told which inputs share a pair, and does not round its scales to
the 16-bit type that the graph around them gets.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from routetune.errors import RouteError
from routetune.model.parts.flow import Flow
from routetune.model.parts.join import all_names, fresh
from routetune.model.precision.assignment import Assignment
from routetune.model.precision.clipping import best_share, histogram
from routetune.model.precision.layout import BLOCK, attributes_of
from routetune.model.precision.smoothing import channel_peaks, smoothing_factors
from routetune.model.tensors import Array, Tensors, dtype_named
from routetune.space.precision import KEEP, KINDS, Kind

_LARGEST = {"int8": 127, "uint8": 255, "int4": 7, "float8_e4m3fn": 448}
# FP8 is as precise over 15 octaves, so two of them go to inputs that are larger than the samples.
_FP8_HEADROOM = 4
_SUBNORMAL_BITS = 4  # the fewest that a tensor's largest scale may be left with


def with_qdq(
    flow: Flow,
    assignment: Assignment,
    values: Callable[[Collection[str]], Iterable[Tensors]],
    constant: Callable[[str], Array],
    seven_bits: bool,
    unsigned: bool,
) -> tuple[onnx.ModelProto, dict[str, str]]:
    """The model, still in float32, and the 16-bit kind of each node that is added for smoothing.

    If `unsigned`, a tensor that is never negative gets uint8, and so twice as many levels.
    """
    writer = _Writer(flow, assignment, constant, seven_bits)
    writer.calibrate(values, unsigned)
    return writer.write(), writer.floats


class _Writer:
    def __init__(
        self, flow: Flow, wanted: Assignment, constant: Callable[[str], Array], seven_bits: bool
    ) -> None:
        self._flow, self._wanted, self._constant = flow, wanted, constant
        self._spare = 2 if seven_bits else 1  # how many times its weights' range a scale spans
        self._model = flow.in_order()
        self._taken = all_names(self._model.graph)
        self._nodes: list[NodeProto] = []
        self._shared: dict[tuple[object, ...], str] = {}
        self._peaks: dict[str, Array] = {}  # of each channel where smoothed, and else of all
        self._factors: dict[str, Array] = {}
        self._counts: dict[str, Array] = {}
        self._unsigned: set[str] = set()
        self.floats: dict[str, str] = {}

    def calibrate(
        self, values: Callable[[Collection[str]], Iterable[Tensors]], unsigned: bool
    ) -> None:
        names, clipped, smoothed = set[str](), set[str](), defaultdict[str, list[Array]](list)
        for node in self._flow.nodes:
            kind = KINDS[self._wanted.quantized.get(node.output[0], KEEP)]
            _, places = self._wanted.placed.get(node.output[0], (KEEP, ()))
            names.update(read := [node.input[at] for at in ((0,) if kind.calibrated else places)])
            clipped.update(() if kind.smooth else read)
            if kind.smooth:
                smoothed[node.input[0]].append(np.abs(self._weights(node)).max(axis=1))
        self._unsigned = set(names if unsigned else ())
        for sample in values(names) if names else ():
            for name, array in sample.items():
                peak = channel_peaks(array) if name in smoothed else np.abs(array).max(initial=0)
                if not np.isfinite(peak).all():
                    raise RouteError(f"'{name}' is not finite on a sample, so it has no range.")
                self._peaks[name] = np.maximum(self._peaks.get(name, peak), peak)
                if name in clipped:
                    self._counts[name] = self._counts.get(name, 0) + histogram(array)
                if name in self._unsigned and array.min(initial=0) < 0:
                    self._unsigned.remove(name)
        for name, rows in smoothed.items():
            self._factors[name] = smoothing_factors(self._peaks[name], np.max(rows, axis=0))

    def write(self) -> onnx.ModelProto:
        graph = self._model.graph
        for node in (NodeProto.FromString(node.SerializeToString()) for node in graph.node):
            around = self._wanted.floats.get(node.output[0], KEEP)
            if name := self._wanted.quantized.get(node.output[0]):
                node.input[1] = self._dequantized_weights(node, KINDS[name], around)
                if KINDS[name].calibrated:
                    node.input[0] = self._paired(node.input[0], KINDS[name], around)
                for attribute in (one for one in node.attribute if one.name == "transB"):
                    attribute.i = 0
            name, places = self._wanted.placed.get(node.output[0], (KEEP, ()))
            for at in places:
                node.input[at] = self._paired(node.input[at], KINDS[name], around)
            self._nodes.append(node)
        del graph.node[:]
        graph.node.extend(self._nodes)
        return Flow(self._model).in_order()

    def _weights(self, node: NodeProto) -> Array:
        weights = self._constant(node.input[1])
        return weights.T if attributes_of(node).get("transB") else weights

    def _paired(self, source: str, kind: Kind, around: str) -> str:
        """Readers share a pair, so that its tensor is stored only in 8 bits."""
        key = (source, kind.dtype, kind.smooth, around)
        if key not in self._shared:
            peak = self._peaks[source]
            if kind.dtype == "int8" and source in self._unsigned:
                kind = replace(kind, dtype="uint8")
            if kind.smooth:
                peak, inverse = peak / self._factors[source], 1 / self._factors[source]
                source = self._add("Mul", source, self._store(f"{source}/smoothing", inverse))
                self.floats[source] = around
            elif kind.dtype.endswith("int8"):
                levels = _LARGEST[kind.dtype]
                peak = peak * best_share(self._counts[source], float(peak.max()), levels)
            else:
                peak = peak * _FP8_HEADROOM
            self._shared[key] = self._pair(source, _scales(peak.max(), kind, around), kind)
        return self._shared[key]

    def _dequantized_weights(self, node: NodeProto, kind: Kind, around: str) -> str:
        name, given = node.input[1], attributes_of(node)
        key = (name, kind, around, node.op_type, str(given), kind.smooth and node.input[0])
        if key in self._shared:
            return self._shared[key]
        weights = self._weights(node)
        if kind.smooth:
            weights = weights * self._factors[node.input[0]][:, None]
        if kind.weights_only:
            self._shared[key] = self._in_blocks(name, weights, kind, around)
            return self._shared[key]
        axis = int(node.op_type != "Conv")
        # The output channels of a grouped ConvTranspose lie along no one axis.
        whole = node.op_type == "ConvTranspose" and given.get("group", 1) > 1
        others = tuple(at for at in range(weights.ndim) if whole or at != axis)
        scales = _scales(self._spare * np.abs(weights).max(others), kind, around)
        # They stay floats, since TensorRT cannot split a fused QKV product of 8-bit constants.
        self._shared[key] = self._pair(self._store(name, weights), scales, kind, axis=axis)
        return self._shared[key]

    def _in_blocks(self, name: str, weights: Array, kind: Kind, around: str) -> str:
        levels, scales = in_blocks(weights, kind, around)
        stored = self._store(name, levels.astype(dtype_named(kind.dtype)))
        scale = self._store(f"{name}/scale", scales)
        return self._add("DequantizeLinear", stored, scale, axis=0, block_size=BLOCK)

    def _pair(self, source: str, scales: Array, kind: Kind, **attributes: int) -> str:
        zeros = np.zeros(scales.shape, dtype_named(kind.dtype))
        given = self._store(f"{source}/scale", scales), self._store(f"{source}/zero", zeros)
        quantized = self._add("QuantizeLinear", source, *given, **attributes)
        return self._add("DequantizeLinear", quantized, *given, **attributes)

    def _store(self, hint: str, array: Array) -> str:
        name = fresh(hint, self._taken)
        self._model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def _add(self, operator: str, *inputs: str, **attributes: int) -> str:
        name = fresh(f"{inputs[0]}/{operator}", self._taken)
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))  # type: ignore[arg-type]
        return name


def in_blocks(weights: Array, kind: Kind, around: str) -> tuple[Array, Array]:
    """A matrix's whole-number levels, and a scale for each block of each column."""
    blocks = weights.reshape(-1, BLOCK, weights.shape[1])
    scales = _scales(np.abs(blocks).max(axis=1), kind, around)
    return (blocks / scales[:, None]).round().reshape(weights.shape), scales


def _scales(peaks: Array, kind: Kind, around: str) -> Array:
    """They are rounded up to the type around them, so that its conversion changes none of them.

    Scales that it cannot hold stay as they are, which keeps their operator in float32.
    """
    exact = np.asarray(peaks / _LARGEST[kind.dtype], np.float32)
    exact = np.where(exact > 0, exact, exact.max() or np.float32(1))
    if around == KEEP:
        return exact
    dtype = dtype_named(KINDS[around].dtype)
    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    least = float(limits.smallest_subnormal)
    if not least * 2**_SUBNORMAL_BITS <= exact.max() <= float(limits.max) / 2:
        return exact
    above = exact * (1 + float(limits.eps) / 2) + least / 2
    return np.asarray(np.maximum(above.astype(dtype).astype(np.float32), least), np.float32)
