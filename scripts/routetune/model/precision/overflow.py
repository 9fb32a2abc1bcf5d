"""x86 without VNNI sums pairs of uint8-by-int8 products in 16 bits, which 8-bit weights overflow.

Its uint8-by-uint8 products are slower and exact, and adding 128 to both the weights and their zero
point changes no result. ONNX Runtime's `session.x64quantprecision` does that too, but only from the
extended level of optimization on and for some opsets, and it breaks signed convolutions.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, inliner, numpy_helper, parser

from routetune.model.graph import nodes_of, subgraphs_of
from routetune.model.parts.flow import made_by
from routetune.model.parts.join import all_names, fresh
from routetune.model.parts.weights import anchor, array_of


class _Operand(NamedTuple):
    """Places among a node's inputs."""

    values: int
    zero: int
    scale: int | None  # where the zero point must have its shape


_DEQUANTIZED = _Operand(0, 2, 1)
_WEIGHTS = {
    "ConvInteger": [_Operand(1, 3, None)],
    "DynamicQuantizeLSTM": [_Operand(1, 9, 8), _Operand(2, 11, 10)],
    "DynamicQuantizeMatMul": [_Operand(1, 3, 2)],
    "MatMulInteger": [_Operand(1, 3, None)],
    "MatMulIntegerToFloat": [_Operand(1, 5, 3)],
    "QAttention": [_Operand(1, 7, 4)],
    "QGemm": [_Operand(3, 5, 4)],
    "QLinearConv": [_Operand(3, 5, 4)],
    "QLinearMatMul": [_Operand(3, 5, 4)],
}
_FUSED = ("Conv", "ConvTranspose", "Gemm", "MatMul")  # with the DequantizeLinear before them
_CROSSED = ("Cast", "Identity", "MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
_SAFE = 64  # 2 * 255 * 64 fits 16 bits


def probe_model() -> bytes:
    """The product with which load.py tries a processor."""
    model = parser.parse_model("""
        <ir_version: 7, opset_import: ["" : 13]>
        overflow (uint8[m, k] rows, int8[k, n] columns) => (int32[m, n] sums) {
            sums = MatMulInteger(rows, columns)
        }""")
    return bytes(model.SerializeToString())


def has_integer_weights(model: onnx.ModelProto) -> bool:
    return any(node.op_type in (*_WEIGHTS, "DequantizeLinear") for node in nodes_of(model))


def make_unsigned(model: onnx.ModelProto, folder: Path) -> bool:
    """Adds nodes that shift what could overflow, and that the runtime folds as it loads.

    Says whether there was any such. `folder` has the model's external weights.
    """
    if model.functions:  # within one, nothing has a type
        model.CopyFrom(inliner.inline_local_functions(model))
    try:
        typed = onnx.shape_inference.infer_shapes(model).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        typed = deepcopy(model.graph)  # the weights and zero points still have their types
    stored = {tensor.name: tensor for tensor in anchor(deepcopy(model), folder).graph.initializer}
    for port in model.graph.input:
        stored.pop(port.name, None)
    return _Shifter(all_names(model.graph), stored).rewrite(model.graph, typed, {})


class _Shifter:
    def __init__(self, taken: set[str], stored: Mapping[str, TensorProto]) -> None:
        self._taken, self._stored = taken, stored

    def rewrite(
        self, graph: onnx.GraphProto, typed: onnx.GraphProto, outer: Mapping[str, int]
    ) -> bool:
        values = (*typed.input, *typed.value_info, *typed.output)
        own = {value.name: value.type.tensor_type.elem_type for value in values}
        types = ChainMap({t.name: t.data_type for t in graph.initializer}, own, dict(outer))
        dequantized, changed = set(_second_operands(graph)), False
        for at in reversed(range(len(graph.node))):
            node = graph.node[at]
            for bodies in zip(subgraphs_of(node), subgraphs_of(typed.node[at]), strict=True):
                changed |= self.rewrite(*bodies, types)
            operands = _WEIGHTS.get(node.op_type, [])
            if operands and types.get(node.input[0]) == TensorProto.INT8:
                continue  # signed by signed is exact, and signed by unsigned has no kernel
            if node.op_type == "DequantizeLinear" and node.output[0] in dequantized:
                operands = [_DEQUANTIZED]
            if any(self._overflows(node, operand, types) for operand in operands):
                added = [new for operand in operands for new in self._shift(node, operand)]
                for new in reversed(added):
                    graph.node.insert(at, new)
                changed = True
        return changed

    def _overflows(self, node: NodeProto, operand: _Operand, types: Mapping[str, int]) -> bool:
        names = [node.input[operand.values], *node.input[operand.zero : operand.zero + 1]]
        if TensorProto.INT8 not in map(types.get, names):
            return False
        if names[0] not in self._stored:
            return True
        weights = array_of(self._stored[names[0]])
        return bool(weights.min(initial=0) < -_SAFE or weights.max(initial=0) > _SAFE)

    def _shift(self, node: NodeProto, operand: _Operand) -> list[NodeProto]:
        nodes: list[NodeProto] = []

        def add(operator: str, *inputs: str, **attributes: int | TensorProto) -> str:
            name = fresh(f"{made_by(node)[0]}/unsigned", self._taken)
            nodes.append(helper.make_node(operator, inputs, [name], **attributes))  # type: ignore[arg-type]
            return name

        def shifted(name: str) -> str:
            half = add("Constant", value=numpy_helper.from_array(np.array(128, np.int32)))
            wide = add("Add", add("Cast", name, to=TensorProto.INT32), half)
            return add("Cast", wide, to=TensorProto.UINT8)

        node.input.extend([""] * (operand.zero + 1 - len(node.input)))
        if node.input[operand.zero]:
            zero = shifted(node.input[operand.zero])
        else:
            zero = add("Constant", value=numpy_helper.from_array(np.array(128, np.uint8)))
            if operand.scale is not None:
                zero = add("Expand", zero, add("Shape", node.input[operand.scale]))
        node.input[operand.zero] = zero
        node.input[operand.values] = shifted(node.input[operand.values])
        return nodes


def _second_operands(graph: onnx.GraphProto) -> Iterator[str]:
    """What each product takes for its weights, from before any change of layout."""
    maker = {name: node for node in graph.node for name in made_by(node)}
    for node in graph.node:
        if node.op_type in _FUSED:
            name = node.input[1]
            while name in maker and maker[name].op_type in _CROSSED:
                name = maker[name].input[0]
            yield name
