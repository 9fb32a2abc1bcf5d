"""Gives nodes the precision that a route chose for them.

The nodes of one kind are taken out as a model of their own, converted whole, and joined to the rest
again. So a converter never sees a node that it should leave alone.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto

from routetune.errors import RouteError
from routetune.model.graph import nodes_of, opset_of
from routetune.model.interface import restore_interface
from routetune.model.parts.extract import extract
from routetune.model.parts.flow import Flow, converted, frame_of, made_by
from routetune.model.parts.join import join
from routetune.model.parts.running import Cpu
from routetune.model.parts.weights import array_of
from routetune.model.precision import quantizers
from routetune.model.precision.assignment import Assignment
from routetune.model.precision.dynamic import with_integer_products
from routetune.model.precision.flipping import weights_second
from routetune.model.precision.float16 import nodes_of_kind, to_16_bits, with_their_qdq
from routetune.model.precision.layout import is_product
from routetune.model.precision.nbits import with_nbits
from routetune.model.precision.probing import Prober
from routetune.model.precision.qdq import with_qdq
from routetune.model.precision.ranges import masks_of, wide_nodes
from routetune.model.precision.smoothing import Smoothing, channel_peaks
from routetune.model.precision.target import Target
from routetune.model.tensors import Array, Tensors
from routetune.space.precision import FLOAT16_KINDS, KEEP, KINDS, Kind

_MOST_CALIBRATION = 64
_REDEFINED = "GroupNormalization"  # in opset 21, and ONNX's converter does not adapt it
# Between two int8 convolutions these stay in int8, which saves converting back and forth.
_FOLLOWERS = ("Add", "AveragePool", "Clip", "Concat", "GlobalAveragePool", "MaxPool", "Relu")


def calibration_share(samples: Sequence[Tensors]) -> Sequence[Tensors]:
    """Of four or more samples, every other one, so that some are checked but never calibrate."""
    return (samples[::2] if len(samples) >= 4 else samples)[:_MOST_CALIBRATION]


def recent_enough(model: onnx.ModelProto, least: int) -> onnx.ModelProto:
    if opset_of(model) >= least:
        return model
    if opset_of(model) < 21 <= least and any(n.op_type == _REDEFINED for n in nodes_of(model)):
        raise RouteError(
            f"This precision needs opset {least}, where {_REDEFINED} is another operator."
        )
    try:
        if model.functions:  # the converter would drop them
            model = onnx.inliner.inline_local_functions(model, convert_version=True)
        convert = partial(onnx.version_converter.convert_version, target_version=least)
        recent = converted(Flow(model).in_order(), convert)
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        raise RouteError(f"This precision needs the model at opset {least}: {error}") from error
    needs = onnx.helper.find_min_ir_version_for(recent.opset_import, ignore_unknown=True)
    recent.ir_version = max(model.ir_version, needs)
    return recent


class Lowering:
    """`samples` gives the model's inputs for calibration anew at each call."""

    def __init__(self, target: Target, cpu: Cpu, samples: Callable[[], Iterable[Tensors]]) -> None:
        self._target, self._cpu, self._samples = target, cpu, samples

    def apply(self, model: onnx.ModelProto, wanted: Assignment) -> onnx.ModelProto:
        """The model is anchored."""
        flow, wanted = weights_second(Flow(self._recent_enough(model, wanted)), wanted)
        floats = wanted.floats
        if wanted.quantized and self._target.inputs_only:
            on_cpu = self._target.on_cpu
            seven_bits = on_cpu and quantizers.products_overflow()
            values, constant = self._prober(flow).values, partial(self._constant, flow)
            paired, added = with_qdq(flow, wanted, values, constant, seven_bits, unsigned=on_cpu)
            flow, floats = Flow(paired), floats | added
        elif pieces := self._quantized(flow, wanted.quantized):
            flow = Flow(_replaced(flow, pieces))
        pieces = [
            piece for kind in FLOAT16_KINDS if (piece := self._in_16_bits(flow, floats, kind))
        ]
        lowered = _replaced(flow, pieces) if pieces else flow.model
        restore_interface(lowered, frame_of(model))
        return lowered

    def wide_nodes(self, flow: Flow, kind: str) -> set[int]:
        """Those that stay in float32 because a 16-bit kind cannot hold their values."""
        return wide_nodes(flow, KINDS[kind].dtype, self._prober(flow))

    def _in_16_bits(self, flow: Flow, floats: Mapping[str, str], kind: str) -> "_Piece | None":
        if kind not in floats.values():
            return None
        nodes = nodes_of_kind(flow, floats, kind, self._target.refused.get(kind, ()))
        if not nodes or not (nodes := with_their_qdq(flow, nodes - self.wide_nodes(flow, kind))):
            return None
        masks = masks_of(flow)
        piece = extract(flow, nodes, given=masks)
        return sorted(nodes), to_16_bits(piece, KINDS[kind].dtype, masks)

    def _recent_enough(self, model: onnx.ModelProto, wanted: Assignment) -> onnx.ModelProto:
        least, has_qdq = 11, False
        for node in model.graph.node:
            kind = KINDS[wanted.quantized.get(made_by(node)[0], KEEP)]
            has_qdq |= node.op_type == "DequantizeLinear" or (
                kind.quantized and self._is_calibrated(node)
            )
            in_blocks = kind.weights_only and self._target.inputs_only
            least = max(least, 21 * in_blocks, 19 * (kind == KINDS["fp8"]))
        # Q/DQ has a scale for each channel from 13 on and FP16 from 19 on. Conv has BF16 from 22.
        floats = {*wanted.floats.values()}
        least = max(least, has_qdq * (19 if "fp16" in floats else 13), 22 * ("bf16" in floats))
        return recent_enough(model, least)

    def _is_calibrated(self, node: onnx.NodeProto) -> bool:
        return {"Gemm": "MatMul"}.get(node.op_type, node.op_type) in self._target.calibrated

    def _quantized(self, flow: Flow, kinds: Mapping[str, str]) -> list["_Piece"]:
        groups: dict[tuple[bool, bool], list[int]] = defaultdict(list)
        blocked: dict[Kind, list[int]] = defaultdict(list)
        for at in flow.lowerable:
            kind = KINDS[kinds.get(made_by(node := flow.nodes[at])[0], KEEP)]
            if kind.weights_only:
                blocked[kind].append(at)
            elif kind.quantized:
                groups[is_product(flow, at), self._is_calibrated(node)].append(at)
        pieces = [
            (nodes, with_nbits(self._smoothed(flow, nodes, kinds), kind))
            for kind, nodes in blocked.items()
        ]
        for (products, calibrated), nodes in groups.items():
            if calibrated and not products:
                nodes = _with_followers(flow, nodes)
            piece = self._smoothed(flow, nodes, kinds) if products else extract(flow, nodes)
            if calibrated:
                inputs = self._prober(flow).values([value.name for value in piece.graph.input])
                piece = quantizers.calibrated(piece, self._cpu, inputs)
            elif products:
                piece = with_integer_products(piece, quantizers.products_overflow())
            else:
                piece = quantizers.dynamic(piece, self._cpu.folder, quantizers.products_overflow())
            pieces.append((nodes, piece))
        return pieces

    def _smoothed(self, flow: Flow, nodes: list[int], kinds: Mapping[str, str]) -> onnx.ModelProto:
        products = [flow.nodes[at] for at in nodes]
        chosen = {node.output[0]: KINDS[kinds[node.output[0]]] for node in products}
        smoothed = {node.input[0] for node in products if chosen[node.output[0]].smooth}
        peaks: dict[str, Array] = {}
        for values in self._prober(flow).values(smoothed) if smoothed else ():
            for name, array in values.items():
                peak = channel_peaks(array)
                peaks[name] = np.maximum(peaks.get(name, peak), peak)
        piece = extract(flow, nodes)
        weights = {node.input[1]: self._constant(flow, node.input[1]) for node in products}
        return Flow(Smoothing(piece, weights).apply(chosen, peaks)).in_order()

    def _constant(self, flow: Flow, name: str) -> Array:
        if name in flow.weights:
            return array_of(flow.weights[name])
        return self._cpu.open(extract(flow, [], also=[name]))({})[name]

    def _prober(self, flow: Flow) -> Prober:
        return Prober(flow, self._cpu, self._samples)


_Piece = tuple[list[int], onnx.ModelProto]  # some nodes, and the model that takes their place


def _replaced(flow: Flow, pieces: Sequence[_Piece]) -> onnx.ModelProto:
    gone = {at for nodes, _ in pieces for at in nodes}
    taken = [value.name for _, model in pieces for value in model.graph.input]
    constant = [name for name in (*flow.outputs, *taken) if name in flow.constants]
    rest = extract(flow, [at for at in flow.working if at not in gone], also=constant)
    models = {f"piece {number}": model for number, (_, model) in enumerate(pieces)}
    return join(frame_of(flow.model), {"the rest": rest} | models)


def _with_followers(flow: Flow, convolutions: list[int]) -> list[int]:
    nodes = set(convolutions)
    for at in flow.working:
        node, names = flow.nodes[at], [n for n in flow.reads[at] if n not in flow.constants]
        last = max((flow.maker.get(name, -1) for name in names), default=-1)
        if last not in nodes or len(made_by(node)) > 1:
            continue
        folds = node.op_type == "BatchNormalization" and flow.nodes[last].op_type == "Conv"
        floats = all(flow.element_type(n) == TensorProto.FLOAT for n in (*names, node.output[0]))
        if floats and (folds or node.op_type in _FOLLOWERS):
            nodes.add(at)
    return sorted(nodes)
