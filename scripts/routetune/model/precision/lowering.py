"""Gives nodes the precision that a route chose for them.

The nodes of one kind are taken out as a model of their own, converted whole, and joined to the rest
again. So a converter never sees a node that it should leave alone.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

import numpy as np
import onnx
from onnx import TensorProto

from routetune.errors import RouteError
from routetune.model.graph import opset_of
from routetune.model.interface import restore_interface
from routetune.model.parts.cuts import cut
from routetune.model.parts.extract import extract
from routetune.model.parts.flow import Flow, converted, frame_of, made_by
from routetune.model.parts.join import join
from routetune.model.parts.running import Cpu
from routetune.model.parts.weights import array_of, default_values
from routetune.model.precision import quantizers
from routetune.model.precision.float16 import supports_16_bits, to_16_bits
from routetune.model.precision.layout import is_product
from routetune.model.precision.ranges import masks_of, wide_nodes
from routetune.model.precision.smoothing import Smoothing
from routetune.model.precision.target import Target
from routetune.model.tensors import Array, Tensors
from routetune.space.precision import FLOAT16_KINDS, KEEP, KINDS, Layout

_MOST_CALIBRATION, _PROBED = 64, 8
# Between two int8 convolutions these stay in int8, which saves converting back and forth.
_FOLLOWERS = ("Add", "AveragePool", "Clip", "Concat", "GlobalAveragePool", "MaxPool", "Relu")


def calibration_share(samples: Sequence[Tensors]) -> Sequence[Tensors]:
    """Of four or more samples, every other one, so that some are checked but never calibrate."""
    return (samples[::2] if len(samples) >= 4 else samples)[:_MOST_CALIBRATION]


def kinds_by_tensor(flow: Flow, layout: Layout, choices: Mapping[str, str]) -> dict[str, str]:
    """Each node's kind under `Layout.choices`, keyed by the node's first output."""
    kinds: dict[str, str] = {}
    for part, listed in zip(cut(flow), layout.parts, strict=True):
        light = choices.get(listed.knob, KEEP)
        kinds |= {made_by(flow.nodes[at])[0]: light for at in part.nodes}
        kinds |= {operator.tensor: choices[operator.knob] for operator in listed.operators}
    return kinds


class Lowering:
    """`samples` gives the model's inputs for calibration anew at each call."""

    def __init__(self, target: Target, cpu: Cpu, samples: Callable[[], Iterable[Tensors]]) -> None:
        self._target, self._cpu, self._samples = target, cpu, samples

    def apply(self, model: onnx.ModelProto, kinds: Mapping[str, str]) -> onnx.ModelProto:
        """The model is anchored, and `kinds` is as `kinds_by_tensor` gives it."""
        flow = Flow(self._recent_enough(model, kinds))
        if pieces := self._quantized(flow, kinds):
            flow = Flow(_replaced(flow, pieces))
        pieces = [piece for kind in FLOAT16_KINDS if (piece := self._in_16_bits(flow, kinds, kind))]
        lowered = _replaced(flow, pieces) if pieces else flow.model
        restore_interface(lowered, frame_of(model))
        return lowered

    def _in_16_bits(self, flow: Flow, kinds: Mapping[str, str], kind: str) -> "_Piece | None":
        if not (nodes := _nodes_of_kind(flow, kinds, kind)):
            return None
        dtype, masks = KINDS[kind].dtype, masks_of(flow)
        wide = wide_nodes(flow, dtype, masks, lambda n: islice(self._values(flow, n), _PROBED))
        if not (nodes := [at for at in nodes if at not in wide]):
            return None
        return nodes, to_16_bits(extract(flow, nodes, given=masks), dtype, masks)

    def _recent_enough(self, model: onnx.ModelProto, kinds: Mapping[str, str]) -> onnx.ModelProto:
        # Q/DQ has a scale for each channel from 13 on and FP16 from 19 on. Conv has BF16 from 22.
        quantized = any(node.op_type == "DequantizeLinear" for node in model.graph.node)
        least = 19 if quantized and "fp16" in kinds.values() else 11
        for node in model.graph.node:
            kind = kinds.get(node.output[0], KEEP)
            if kind == "bf16":
                least = 22
            elif KINDS[kind].dtype == "int8" and self._is_calibrated(node):
                least = max(least, 13)
        if opset_of(model) >= least:
            return model
        try:
            convert = partial(onnx.version_converter.convert_version, target_version=least)
            recent = converted(Flow(model).in_order(), convert)
        except (RuntimeError, onnx.version_converter.ConvertError) as error:
            raise RouteError(f"This precision needs the model at opset {least}: {error}") from error
        needs = onnx.helper.find_min_ir_version_for(recent.opset_import, ignore_unknown=True)
        recent.ir_version = max(model.ir_version, needs)
        return recent

    def _is_calibrated(self, node: onnx.NodeProto) -> bool:
        return {"Gemm": "MatMul"}.get(node.op_type, node.op_type) in self._target.calibrated

    def _quantized(self, flow: Flow, kinds: Mapping[str, str]) -> list["_Piece"]:
        groups: dict[tuple[bool, bool], list[int]] = defaultdict(list)
        for at in flow.lowerable:
            if KINDS[kinds.get((node := flow.nodes[at]).output[0], KEEP)].dtype == "int8":
                groups[is_product(flow, node), self._is_calibrated(node)].append(at)
        pieces = []
        for (products, calibrated), nodes in groups.items():
            if calibrated and not products:
                nodes = _with_followers(flow, nodes, () if self._target.inputs_only else _FOLLOWERS)
            piece = self._smoothed(flow, nodes, kinds) if products else extract(flow, nodes)
            if calibrated:
                inputs = self._values(flow, [value.name for value in piece.graph.input])
                piece = quantizers.calibrated(piece, self._cpu, inputs, self._target.inputs_only)
            else:
                piece = quantizers.dynamic(piece, self._cpu.folder, quantizers.products_overflow())
            pieces.append((nodes, piece))
        return pieces

    def _smoothed(self, flow: Flow, nodes: list[int], kinds: Mapping[str, str]) -> onnx.ModelProto:
        products = [flow.nodes[at] for at in nodes]
        chosen = {node.output[0]: KINDS[kinds[node.output[0]]] for node in products}
        smoothed = {node.input[0] for node in products if chosen[node.output[0]].smooth}
        peaks: dict[str, Array] = {}
        for values in self._values(flow, smoothed) if smoothed else ():
            for name, array in values.items():
                peak = np.abs(array).reshape(-1, array.shape[-1]).max(axis=0, initial=0)
                peaks[name] = np.maximum(peaks.get(name, peak), peak)
        piece = extract(flow, nodes)
        names = {node.input[1] for node in products}
        stored = (tensor for tensor in piece.graph.initializer if tensor.name in names)
        weights = {tensor.name: array_of(tensor) for tensor in stored}
        if computed := names - weights.keys():
            weights |= self._cpu.open(extract(flow, [], also=computed))({})
        return Flow(Smoothing(piece, weights).apply(chosen, peaks)).in_order()

    def _values(self, flow: Flow, names: Collection[str]) -> Iterator[Tensors]:
        """Tensors from within the float model, for one sample at a time."""
        probe = extract(flow, flow.working, also=[name for name in names if name in flow.maker])
        run, defaults = self._cpu.open(probe), default_values(flow.model)
        for sample in self._samples():
            values = defaults | sample
            values |= run(values)
            yield {name: values[name] for name in names}


_Piece = tuple[list[int], onnx.ModelProto]  # some nodes, and the model that takes their place


def _replaced(flow: Flow, pieces: Sequence[_Piece]) -> onnx.ModelProto:
    gone = {at for nodes, _ in pieces for at in nodes}
    taken = [value.name for _, model in pieces for value in model.graph.input]
    constant = [name for name in (*flow.outputs, *taken) if name in flow.constants]
    rest = extract(flow, [at for at in flow.working if at not in gone], also=constant)
    models = {f"piece {number}": model for number, (_, model) in enumerate(pieces)}
    return join(frame_of(flow.model), {"the rest": rest} | models)


def _with_followers(flow: Flow, convolutions: list[int], followers: Sequence[str]) -> list[int]:
    nodes = set(convolutions)
    for at in flow.working:
        node, names = flow.nodes[at], [n for n in flow.reads[at] if n not in flow.constants]
        last = max((flow.maker.get(name, -1) for name in names), default=-1)
        if last not in nodes or len(made_by(node)) > 1:
            continue
        folds = node.op_type == "BatchNormalization" and flow.nodes[last].op_type == "Conv"
        floats = all(flow.element_type(n) == TensorProto.FLOAT for n in (*names, node.output[0]))
        if floats and (folds or node.op_type in followers):
            nodes.add(at)
    return sorted(nodes)


def _nodes_of_kind(flow: Flow, kinds: Mapping[str, str], kind: str) -> list[int]:
    """Masks and shapes stay as they are. A node that has no kind yet takes its first input's."""
    known, nodes = dict(kinds), []
    for at in flow.trunk:
        node = flow.nodes[at]
        inherited = KEEP if node.op_type.endswith("Linear") else known.get(flow.reads[at][0], KEEP)
        own = known.setdefault(made_by(node)[0], inherited)
        if own == kind and supports_16_bits(flow, at, KINDS[kind].dtype):
            nodes.append(at)
    return nodes
